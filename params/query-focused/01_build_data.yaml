# Five test sets, the five tasks of our recipe, and twelve for the MTFT paper's. BioASQ needs registration.
out_dir: reports/query-focused
tokenizer: google/flan-t5-small
max_train_examples: 4000
datasets: [qmsum, squality, mediqa_ans, mediqa2021, newts,
           qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s,
           bioasq_snippets, cnn_dailymail, cochrane_simplification, copa, cosmos_qa, ebm_findings, ibm_evidence,
           mc_taco, pubmedqa, scitldr, squad]
