03_train_mtft:
  - {}
  - # The MTFT paper's recipe and best rule, on as many examples.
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
  # Ours, as training chose to decode it. A length that is set was chosen on validation data, or is lead's.
  - {runs: mtft-ours-*, <<: &qmsum {test_sets: [qmsum], metric: rouge1}, untuned_baseline: true}
  - runs: mtft-ours-*
    <<: &squality {test_sets: [squality], metric: rouge1, max_new_tokens: 360, extra_metrics: []}
    min_new_tokens: 290
  - runs: mtft-ours-*
    <<: &newts {test_sets: [newts], metric: rouge1, validation_sets: [cnn_topics], lead_words: 60}
    min_new_tokens: 80
  - runs: mtft-ours-*
    <<: &mediqa_ans {test_sets: [mediqa_ans], validation_sets: [cqad_s, mediqa2021], lead_words: 250}
    source_budget: 320
    min_new_tokens: 200
    max_new_tokens: 302
    usual_source: 300
    no_repeat_ngram_size: 6

  # Without context-aware decoding, to show what it changes.
  - {runs: mtft-ours-*, <<: *qmsum, source_contrast: 0}

  # The references of both MEDIQA sets are extracts, so ours also quotes.
  - {runs: mtft-ours-*, <<: *mediqa_ans, quote: true, source_budget: 340, min_new_tokens: 250, max_new_tokens: 302}
  - runs: mtft-ours-*
    <<: &mediqa2021 {test_sets: [mediqa2021], metric: rouge2, extra_metrics: []}
    untuned_baseline: true
    quote: true
    source_budget: 420
    min_new_tokens: 330
    max_new_tokens: 380

  # The paper's recipe decodes greedily, within a limit for each dataset.
  - <<: [&paper {runs: mtft-paper-*, num_beams: 1, source_contrast: 0, min_new_tokens: 0, no_repeat_ngram_size: 0}, *qmsum]
    max_new_tokens: 142
  - <<: [*paper, *squality]
  - <<: [*paper, *newts]
  - <<: [*paper, *mediqa_ans]
  - <<: [*paper, *mediqa2021]
