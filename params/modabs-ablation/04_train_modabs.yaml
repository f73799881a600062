# t5-small: 500 steps of 8, on 512 source tokens where the paper has 2,040.
out_dir: reports/modabs-ablation
epochs: 2
steps_per_epoch: 250
learning_rate: 5.0e-4
max_source_tokens: 512
validation_examples: 48
