# The five tasks of params/query-focused, two of its test sets, and D-WikiHow.
# Open files download into data_dir. Without WikiHow, D-CnnDM stands in.
out_dir: reports/laptop
missing: stand-in
max_train_examples: 16384 # D-CnnDM is built from up to 287,113 articles
datasets: [qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s, qmsum, mediqa2021, d_wikihow]
