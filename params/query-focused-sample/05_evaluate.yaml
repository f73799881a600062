out_dir: reports/query-focused-sample
untuned_baseline: false
test_items: 50
validation_items: 12
swapped_items: 25
extra_metrics: [faithfulness]
faithfulness_items: 20
