# Our builds of the paper's three datasets: see docs/datasets.md.
out_dir: reports/paper-modabs-table4
datasets: [d_cnndm, d_wikihow, oasum]
tokenizer: allenai/led-base-16384
