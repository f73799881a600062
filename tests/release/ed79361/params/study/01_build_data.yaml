datasets:
- scitldr
download: false
tokenizer: models/t5
shuffled_targets:
  bad: scitldr
own:
  towns:
    path: data/towns.csv
    columns:
      id: id
      condition: question
      documents: text
      references: summary
  merged:
    path: data/towns.csv
    columns:
      id: id
      documents: text
      references: summary
    task: aspects
    disorder: merge
    max_aspects: 3
    validation_share: 0.2
    test_share: 0.2
