out_dir: reports/mixing-planner
