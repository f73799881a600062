out_dir: reports/laptop
examples: 2400  # what 03_train_mtft.yaml trains on
