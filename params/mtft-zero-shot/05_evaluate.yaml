out_dir: reports/mtft-zero-shot
test_sets: [mediqa_ans, newts]
validation_items: 24
backend: ctranslate2-int8 # needs `pip install ctranslate2`; or set it to torch
recall_weight: 1.5 # chosen on MEDIQA 2021's validation set
