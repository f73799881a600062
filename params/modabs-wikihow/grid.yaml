04_train_modabs:
  - {system: [modabs, cluster, keywords, lead]}
  - {system: modabs, run_name: plain, divergence_weight: 0, count_weight: 0} # sequence to sequence
