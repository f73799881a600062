out_dir: reports/demo
