out_dir: reports/mtft-mixing
test_sets: [mediqa_ans]
validation_items: 24
swapped_items: 0
# Greedy, as in the paper.
num_beams: 1
source_contrast: 0
min_new_tokens: 0
no_repeat_ngram_size: 0
