out_dir: reports/paper-modabs-tables1-2
