# Our recipe: the default model and truncation, on a fixed mixture of query-focused tasks.
out_dir: reports/query-focused
run_name: ours
tasks: [qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s]
weights: {qmsum_train: 58, squality_train: 15, cnn_topics: 15, pubmedqa_passages: 6, cqad_s: 6}
max_target_tokens: 320
epochs: 2
steps_per_epoch: 400
batch_size: 4
validation_examples: 16
