# The built-in synthetic corpus. These are the notebook's defaults.
out_dir: reports/demo
datasets: [demo]
