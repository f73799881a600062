out_dir: reports/modabs-ablation
validation_items: 96
