# Greedy, as the paper's text says. Its other columns need Java and GloVe:
# --set 'extra_metrics=[meteor, eacs, vecs, gms]' --set vectors=glove.6B.300d.txt
out_dir: reports/paper-mtft-table4
num_beams: 1
source_contrast: 0
min_new_tokens: 0
no_repeat_ngram_size: 0
metric: coco_rougeL # also on a stand-in for one of its test sets
