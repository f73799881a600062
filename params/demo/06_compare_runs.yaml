# The notebook's defaults are the demo's.
out_dir: reports/demo
