03_train_mtft:
  - {}
  - # The MTFT paper's recipe and best rule, on as many examples. It sees no query-focused test set's corpus.
    run_name: paper
    model: google-t5/t5-small
    tasks: [bioasq_snippets, cnn_dailymail, cochrane_simplification, copa, cosmos_qa, cqad_s, ebm_findings,
            ibm_evidence, mc_taco, pubmedqa, scitldr, squad]
    prompt_style: instruction
    weights: null
    gamma: 4
    truncation: right
    warmup_epochs: 1
    epochs: 3
    steps_per_epoch: 200
    learning_rate: 3.0e-4
    validation_examples: 8

05_evaluate:
  # The paper's recipe decodes greedily, within a limit for each dataset.
  - {runs: mtft-paper-*, <<: &qmsum {test_sets: [qmsum], metric: rouge1, max_new_tokens: 142}}
  - {runs: mtft-paper-*, <<: &squality {test_sets: [squality], metric: rouge1, max_new_tokens: 302}}
  - {runs: mtft-paper-*, <<: &mediqa2021 {test_sets: [mediqa2021], metric: rouge2}}
  - runs: mtft-paper-*
    untuned_baseline: true # as in the paper's Table 1
    <<: &mediqa_ans {test_sets: [mediqa_ans], validation_sets: [cqad_s, mediqa2021], lead_words: 250}
  - runs: mtft-paper-*
    <<: &newts {test_sets: [newts], metric: rouge1, validation_sets: [cnn_topics], lead_words: 60}

  # Ours is decoded as a sweep on each set's validation data chose.
  - {runs: mtft-ours-*, <<: *qmsum, min_new_tokens: 75, no_repeat_ngram_size: 3, num_beams: 3}
  - {runs: mtft-ours-*, <<: *squality, min_new_tokens: 260, no_repeat_ngram_size: 3}
  - {runs: mtft-ours-*, <<: *mediqa2021, quote: true, source_budget: 420, min_new_tokens: 330, max_new_tokens: 380}
  - {runs: mtft-ours-*, <<: *mediqa_ans, quote: true, source_budget: 340, min_new_tokens: 250, max_new_tokens: 302}
  - {runs: mtft-ours-*, <<: *mediqa_ans, no_repeat_ngram_size: 6, source_budget: 320, min_new_tokens: 200, max_new_tokens: 302}
  - {runs: mtft-ours-*, <<: *newts, quote: true, min_new_tokens: 60}
