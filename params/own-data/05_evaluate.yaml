out_dir: reports/own-data
max_new_tokens: 64 # raise it if your summaries are longer
