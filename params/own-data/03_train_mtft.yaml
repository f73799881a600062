# Sized for the sample on a laptop. With more data, raise steps_per_epoch and max_source_tokens.
out_dir: reports/own-data
mixing: uniform # a rule that follows size would all but ignore a small task
warmup_epochs: 0
epochs: 3
steps_per_epoch: 20
learning_rate: 0.0005
max_source_tokens: 256
max_target_tokens: 64
validation_examples: 16
