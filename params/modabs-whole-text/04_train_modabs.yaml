# flan-t5-small, and one budget for every system. Each reads the whole text, up to the paper's 2,040 tokens.
out_dir: reports/modabs-whole-text
batch_size: 4
epochs: 1
steps_per_epoch: 200
learning_rate: 5.0e-4
validation_examples: 48
