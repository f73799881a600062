out_dir: reports/mtft-zero-shot
test_sets: [mediqa_ans, newts]
validation_items: 24
recall_weight: 1.5 # chosen on MEDIQA 2021's validation set
