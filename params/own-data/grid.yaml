# Three trainings, each scored on the test split of your data. Add seeds before you trust a small difference.
seeds: [0]
03_train_mtft:
  - {run_name: own-only, tasks: [mine]}
  # These two are cut short, to suit the sample on a laptop. With real data, remove steps_per_epoch.
  # They mix uniformly, since a rule that follows size would all but ignore a small task.
  - {run_name: own-and-public, tasks: [mine, cqad_s, pubmedqa, scitldr], mixing: uniform, steps_per_epoch: 15}
  - {run_name: public-only, tasks: [cqad_s, pubmedqa, scitldr], mixing: uniform, steps_per_epoch: 15}
