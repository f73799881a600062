# D-WikiHow, built from data_dir/wikihow/wikihowSep.csv. docs/datasets.md says where to get it.
out_dir: reports/modabs-whole-text
datasets: [d_wikihow]
