# LED for 10 passes in batches of 4, with early stopping. The rest is the transformers Trainer's default.
out_dir: reports/paper-modabs-table4
model: allenai/led-base-16384
batch_size: 4
epochs: 10
steps_per_epoch: null
patience: 3 # the paper gives no figure
learning_rate: 5.0e-5
ramp_share: 0.0
validation_examples: 500
checkpoint_seconds: 900
gradient_checkpointing: true
seed: 42
train_share: 0.2
