out_dir: reports/paper-modabs-table4
