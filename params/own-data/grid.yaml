# Three trainings, each scored on the test split of your data. Add seeds before you trust a small difference.
seeds: [0]
03_train_mtft:
  - {run_name: own-only, tasks: [mine]}
  - {run_name: own-and-public, tasks: [mine, cqad_s, pubmedqa, scitldr]}
  - {run_name: public-only, tasks: [cqad_s, pubmedqa, scitldr]}
