out_dir: reports/modabs-wikihow
