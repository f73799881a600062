# t5-small, 200 steps of 4. Uniform mixing makes eight passes over each small task. A proxy run is a fifth as long.
out_dir: reports/mixing-sizes
training:
  model: google-t5/t5-small
  truncation: right
  warmup_epochs: 1
  epochs: 4
  steps_per_epoch: 40
  batch_size: 4
  learning_rate: 7.0e-4
  dropout: 0.0
  max_source_tokens: 64
  max_target_tokens: 28
  validation_examples: 12
proxy_runs: 32
proxy_examples: 12
target_task: debatepedia
target_examples: 64
test_examples: 200
# aligned reads the target. Its one run is there for the alignment map of notebook 02.
compare: {uniform: 3, proportional: 3, temperature: 3, unimax: 3, adaptive: 3, self-adaptive: 3, progress: 3, aligned: 1}
