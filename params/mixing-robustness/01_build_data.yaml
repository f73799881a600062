# Six real tasks, and a bad one whose targets are shuffled. CQaD-S is only a target to rank them for.
out_dir: reports/mixing-robustness
datasets: [cnn_dailymail, cosmos_qa, ebm_findings, mc_taco, pubmedqa, scitldr, cqad_s]
shuffled_targets: {bad: scitldr}
max_train_examples: 4000
max_source_tokens: 128
