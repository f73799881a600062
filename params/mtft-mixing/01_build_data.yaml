# Twelve open tasks, and a test set that no run trains on.
out_dir: reports/mtft-mixing
max_train_examples: 4000
datasets: [bioasq_snippets, cnn_dailymail, cochrane_simplification, copa, cosmos_qa, cqad_s, ebm_findings,
           ibm_evidence, mc_taco, pubmedqa, scitldr, squad, mediqa_ans]
