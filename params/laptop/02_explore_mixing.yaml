out_dir: reports/laptop
