seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
03_train_mtft:
  - {model: [google-t5/t5-base, facebook/bart-large]}
