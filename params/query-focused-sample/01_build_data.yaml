# Larger models and faithfulness, on a sample of each test set. Run params/query-focused first.
out_dir: reports/query-focused-sample
tokenizer: google/flan-t5-small
max_train_examples: 4000
datasets: [qmsum, squality, mediqa_ans, mediqa2021, newts,
           qmsum_train, squality_train, cnn_topics, pubmedqa_passages, cqad_s]
