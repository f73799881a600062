out_dir: reports/mixing-sizes
steps: 200
batch_size: 4
