out_dir: reports/modabs-whole-text
validation_items: 32
untuned_baseline: false
