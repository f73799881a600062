out_dir: reports/mtft-zero-shot
test_sets: [mediqa_ans, newts]
validation_items: 24
recall_weight: 1.5 # chosen on MEDIQA 2021's validation set
# Greedy, as in the paper.
num_beams: 1
source_contrast: 0
min_new_tokens: 0
no_repeat_ngram_size: 0
