out_dir: reports/mtft-mixing
