out_dir: reports/modabs-wikihow
validation_items: 32
