out_dir: reports/query-focused
untuned_baseline: false
semantic_baseline: true
validation_items: 50
swapped_items: 100
