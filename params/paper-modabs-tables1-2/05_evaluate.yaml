out_dir: reports/paper-modabs-tables1-2
extra_metrics: [bertscore]
