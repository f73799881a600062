# Six real tasks whose sizes differ a hundredfold. Debatepedia is the held-out target: no run trains on it.
out_dir: reports/mixing-sizes
datasets: [cnn_dailymail, cosmos_qa, meqsum, pubmedqa, scitldr, squad, debatepedia]
max_train_examples: {cosmos_qa: 1600, squad: 1600, cnn_dailymail: 160, scitldr: 160, meqsum: 16, pubmedqa: 16}
max_source_tokens: 64
