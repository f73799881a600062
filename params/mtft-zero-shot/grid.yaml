03_train_mtft:
  - {mixing: self-adaptive, seed: [0, 1, 2]}
  - {mixing: [proportional, temperature, adaptive, progress]}
  - {run_name: one-task, tasks: [cqad_s], mixing: uniform, steps_per_epoch: 25} # eight passes
  - run_name: extractive
    extractive: true
    tasks: [bioasq_snippets, cnn_dailymail, cochrane_simplification, cqad_s, ebm_findings, pubmedqa, scitldr, squad]
    mixing: temperature
    steps_per_epoch: 100
