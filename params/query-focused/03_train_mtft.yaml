# Our recipe: an instruction-tuned backbone, the passages that bear on the question, and query-focused tasks.
out_dir: reports/query-focused
run_name: ours
model: google/flan-t5-small
tasks: [qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s]
mixing: fixed
weights: {qmsum_train: 58, squality_train: 15, cnn_topics: 15, pubmedqa_passages: 6, cqad_s: 6}
truncation: hybrid
max_target_tokens: 320
warmup_epochs: 0
epochs: 2
steps_per_epoch: 400
batch_size: 4
learning_rate: 7.0e-4
validation_examples: 16
