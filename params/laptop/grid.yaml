# Each test set is decoded as in params/query-focused.
05_evaluate:
  - {test_sets: [qmsum], metric: rouge1}
  - {test_sets: [mediqa2021], metric: rouge2, quote: true, source_budget: 420, min_new_tokens: 330, max_new_tokens: 380}
  - {test_sets: [d_wikihow]}
