# Twelve open tasks, and two test sets that no run trains on.
out_dir: reports/mtft-zero-shot
max_train_examples: 4000
datasets: [bioasq_snippets, cnn_dailymail, cochrane_simplification, copa, cosmos_qa, cqad_s, ebm_findings,
           ibm_evidence, mc_taco, pubmedqa, scitldr, squad, mediqa_ans, newts]
