# The recipe of params/query-focused, for half as many steps.
out_dir: reports/laptop
weights: {qmsum_train: 58, squality_train: 15, cnn_topics: 15, pubmedqa_passages: 6, cqad_s: 6}
max_target_tokens: 320
epochs: 2
steps_per_epoch: 200
batch_size: 4
validation_examples: 16
