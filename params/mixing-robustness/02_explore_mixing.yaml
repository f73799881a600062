out_dir: reports/mixing-robustness
