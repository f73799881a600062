# With no dataset named, the built-in synthetic corpus is built.
out_dir: reports/demo
