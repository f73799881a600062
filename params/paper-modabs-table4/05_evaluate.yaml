out_dir: reports/paper-modabs-table4
extra_metrics: [bertscore]
