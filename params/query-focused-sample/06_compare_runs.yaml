out_dir: reports/query-focused-sample
