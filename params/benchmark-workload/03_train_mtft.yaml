# t5-small on every training task: 300 steps of 8, where the paper takes 13,000.
out_dir: reports/benchmark-workload
model: google-t5/t5-small
truncation: right
warmup_epochs: 1
epochs: 4
steps_per_epoch: 60
learning_rate: 5.0e-4
max_target_tokens: 256
validation_examples: 16
