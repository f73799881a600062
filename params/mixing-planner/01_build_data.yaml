# Six real tasks to mix. Debatepedia is the held-out target: no run trains on it.
out_dir: reports/mixing-planner
datasets: [cnn_dailymail, cosmos_qa, meqsum, pubmedqa, scitldr, squad, debatepedia]
max_train_examples: 4000
max_source_tokens: 64
