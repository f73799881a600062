# t5-small on the aspect dataset: 300 steps of 8, on a quarter of the paper's 2,040 source tokens.
out_dir: reports/laptop
model: google-t5/t5-small
epochs: 3
steps_per_epoch: 100
learning_rate: 5.0e-4
max_source_tokens: 512
validation_examples: 64
