# t5-small: 160 steps of 4, where the paper takes 13,000 of 8.
out_dir: reports/mtft-zero-shot
model: google-t5/t5-small
truncation: right
warmup_epochs: 1
epochs: 3
steps_per_epoch: 40
batch_size: 4
learning_rate: 3.0e-4
max_target_tokens: 256
validation_examples: 8
gamma: 4 # the paper's best
