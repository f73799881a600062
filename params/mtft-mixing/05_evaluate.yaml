out_dir: reports/mtft-mixing
test_sets: [mediqa_ans]
validation_items: 24
swapped_items: 0
