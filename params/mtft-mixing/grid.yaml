03_train_mtft:
  - {mixing: [proportional, temperature, adaptive, progress]}
  - {mixing: self-adaptive, seed: [2, 1, 0]}
