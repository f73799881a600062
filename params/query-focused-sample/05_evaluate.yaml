out_dir: reports/query-focused-sample
untuned_baseline: false
test_items: 50
validation_items: 12
swapped_items: 25
extra_metrics: [faithfulness]
faithfulness_items: 20
# Each row of the grid starts from greedy decoding, and not from what training chose.
num_beams: 1
min_new_tokens: 0
no_repeat_ngram_size: 0
