04_train_modabs:
  - {system: [modabs, cluster, keywords], seed: [0, 1, 2]}
  - {system: lead}
