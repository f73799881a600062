out_dir: reports/paper-mtft-table1
