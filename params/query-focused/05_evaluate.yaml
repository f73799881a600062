out_dir: reports/query-focused
untuned_baseline: false
validation_items: 12
swapped_items: 50
extra_metrics: [faithfulness]
faithfulness_items: 100
