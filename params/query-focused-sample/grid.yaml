05_evaluate:
  # SmolLM2, and two larger models as they were published. All three get hybrid retrieval and a minimum length.
  - <<: &qmsum {test_sets: [qmsum], metric: rouge1, max_new_tokens: 142}
    min_new_tokens: 75
    systems: &pretrained
      bart-large-cnn: {model: facebook/bart-large-cnn, template: "{documents}", no_repeat_ngram_size: 3}
      flan-t5-base: {model: google/flan-t5-base, no_repeat_ngram_size: 3}
  - # Faithfulness does not agree with people on these stories.
    <<: &squality {test_sets: [squality], metric: rouge1, max_new_tokens: 302, extra_metrics: []}
    min_new_tokens: 260
    systems: *pretrained
  - <<: &mediqa2021 {test_sets: [mediqa2021], metric: rouge2}
    min_new_tokens: 200
    systems: *pretrained
  - <<: &mediqa_ans {test_sets: [mediqa_ans], validation_sets: [cqad_s], lead_words: 250}
    min_new_tokens: 200
    systems: *pretrained
  - <<: &newts {test_sets: [newts], metric: rouge1, validation_sets: [cnn_topics], lead_words: 60}
    min_new_tokens: 60
    systems: *pretrained

  # The two runs of params/query-focused, decoded as they are there.
  - {runs: &paper ../../query-focused/runs/mtft-paper-*, <<: *qmsum}
  - {runs: *paper, <<: *squality}
  - {runs: *paper, <<: *mediqa2021}
  - {runs: *paper, <<: *mediqa_ans}
  - {runs: *paper, <<: *newts}
  - {runs: &ours ../../query-focused/runs/mtft-ours-*, <<: *qmsum, min_new_tokens: 75, no_repeat_ngram_size: 3, num_beams: 3}
  - {runs: *ours, <<: *squality, min_new_tokens: 260, no_repeat_ngram_size: 3}
  - {runs: *ours, <<: *mediqa2021, quote: true, source_budget: 420, min_new_tokens: 330, max_new_tokens: 380}
  - {runs: *ours, <<: *mediqa_ans, quote: true, source_budget: 340, min_new_tokens: 250, max_new_tokens: 302}
  - {runs: *ours, <<: *mediqa_ans, no_repeat_ngram_size: 6, source_budget: 320, min_new_tokens: 200, max_new_tokens: 302}
  - {runs: *ours, <<: *newts, quote: true, min_new_tokens: 60}
