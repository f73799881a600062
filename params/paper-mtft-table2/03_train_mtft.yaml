# The authors' settings: 3 + 10 epochs of 1,000 batches of 8, with the rate rising over the first 3.
out_dir: reports/paper-mtft-table2
model: google-t5/t5-base
batch_size: 8
warmup_epochs: 3
epochs: 10
steps_per_epoch: 1000
learning_rate: 5.0e-5
ramp_share: 0.2308
weight_decay: 0.0
max_grad_norm: 1.0
prompt_style: name
truncation: right
max_source_tokens: 512
max_target_tokens: 512
validation_examples: 80
checkpoint_seconds: 900
cuda_graphs: true
