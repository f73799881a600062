# The prompt, the cut, the length of training and the decoding are chosen from your data.
out_dir: reports/own-data
