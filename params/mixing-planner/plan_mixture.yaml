# t5-small on short inputs. A proxy run is 40 steps of 2, and a full run five times as long.
out_dir: reports/mixing-planner
training:
  model: google-t5/t5-small
  truncation: right
  warmup_epochs: 1
  epochs: 4
  steps_per_epoch: 40
  batch_size: 2
  learning_rate: 3.0e-4
  dropout: 0.0
  max_source_tokens: 64
  max_target_tokens: 28
  validation_examples: 6
proxy_runs: 32
proxy_examples: 12
target_task: debatepedia
target_examples: 64
test_examples: 200
compare: {uniform: 3}
