model: models/t5
epochs: 2
steps_per_epoch: 3
batch_size: 4
validation_examples: 4
learning_rate: 0.01
precision: fp32
dropout: 0
out_dir: reports/study
tasks:
- scitldr
- towns
