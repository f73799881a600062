out_dir: reports/own-data
max_new_tokens: 64 # raise it if your summaries are longer
min_new_tokens: 0 # if the model stops early, raise it towards their length
no_repeat_ngram_size: 3
