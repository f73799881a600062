04_train_modabs:
  - {system: [modabs, cluster, lead]}
