out_dir: reports/mtft-zero-shot
