out_dir: reports/mtft-mixing
test_sets: [mediqa_ans]
validation_items: 24
backend: ctranslate2-int8 # needs `pip install ctranslate2`; or set it to torch
swapped_items: 0
