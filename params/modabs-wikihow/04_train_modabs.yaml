# One budget for every system: t5-small, 300 steps of 4, on a quarter of the paper's 2,040 source tokens.
out_dir: reports/modabs-wikihow
batch_size: 4
epochs: 2
steps_per_epoch: 150
learning_rate: 5.0e-4
max_source_tokens: 512
validation_examples: 48
