# Sized for the sample on a laptop. With more data, raise steps_per_epoch and max_source_tokens.
out_dir: reports/own-data
model: google/flan-t5-small
truncation: hybrid # of a long document, keep what bears on the question
mixing: uniform # a rule that follows size would all but ignore a small task
warmup_epochs: 0
epochs: 3
steps_per_epoch: 20
learning_rate: 7.0e-4
max_source_tokens: 256
max_target_tokens: 64
validation_examples: 16
