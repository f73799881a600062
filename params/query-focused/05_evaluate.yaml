out_dir: reports/query-focused
validation_items: 50
swapped_items: 100
