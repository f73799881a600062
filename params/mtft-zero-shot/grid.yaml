03_train_mtft:
  - {mixing: self-adaptive}
  - {run_name: one-task, tasks: [cqad_s], mixing: uniform, steps_per_epoch: 25}
  - run_name: extractive
    extractive: true
    tasks: [bioasq_snippets, cnn_dailymail, cochrane_simplification, cqad_s, ebm_findings, pubmedqa, scitldr, squad]
    mixing: temperature
