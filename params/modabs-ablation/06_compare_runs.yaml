out_dir: reports/modabs-ablation
