# Our recipe on a decoder-only model with LoRA, for an eighth as many steps.
out_dir: reports/query-focused-sample
run_name: smol
model: HuggingFaceTB/SmolLM2-135M-Instruct
lora_rank: 16
tasks: [qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s]
weights: {qmsum_train: 58, squality_train: 15, cnn_topics: 15, pubmedqa_passages: 6, cqad_s: 6}
max_target_tokens: 320
epochs: 1
steps_per_epoch: 100
batch_size: 4
learning_rate: 7.0e-4
validation_examples: 4
