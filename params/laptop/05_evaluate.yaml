# Every test item is scored. Choosing a winner and measuring condition gain use samples, to save decoding.
out_dir: reports/laptop
test_sets: [mediqa_ans, d_wikihow]
validation_items: 64
swapped_items: 100
