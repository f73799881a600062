out_dir: reports/own-data
