# One budget for every system: t5-small, 200 steps of 4, on 384 source tokens where the paper has 2,040.
out_dir: reports/modabs-wikihow
model: google-t5/t5-small
batch_size: 4
epochs: 1
steps_per_epoch: 200
learning_rate: 5.0e-4
max_source_tokens: 384
validation_examples: 48
