out_dir: reports/modabs-whole-text
