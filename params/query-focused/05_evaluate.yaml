out_dir: reports/query-focused
untuned_baseline: false
validation_items: 50
swapped_items: 100
# Each row of the grid starts from greedy decoding, and not from what training chose.
num_beams: 1
min_new_tokens: 0
no_repeat_ngram_size: 0
