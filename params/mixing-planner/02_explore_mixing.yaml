out_dir: reports/mixing-planner
steps: 200
batch_size: 2
