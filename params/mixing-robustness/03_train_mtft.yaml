# t5-small on short inputs: 140 steps of 4, with the rates updated every 35.
out_dir: reports/mixing-robustness
model: google-t5/t5-small
truncation: right
tasks: [bad, cnn_dailymail, cosmos_qa, ebm_findings, mc_taco, pubmedqa, scitldr]
warmup_epochs: 1
epochs: 3
steps_per_epoch: 35
batch_size: 4
learning_rate: 5.0e-4
max_source_tokens: 128
max_target_tokens: 32
validation_examples: 32
