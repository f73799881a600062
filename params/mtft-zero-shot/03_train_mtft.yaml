# t5-small: 1,500 steps of 8, where the paper takes 13,000.
out_dir: reports/mtft-zero-shot
warmup_epochs: 1
epochs: 5
steps_per_epoch: 250
learning_rate: 3.0e-4
max_target_tokens: 256
validation_examples: 32
cuda_graphs: true
gamma: 4 # the paper's best
