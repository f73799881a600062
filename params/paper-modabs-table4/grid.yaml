# Every λ on a fifth of each dataset. Notebook 06 fills each row with its best on validation data.
04_train_modabs:
  - dataset: [d_cnndm, d_wikihow, oasum]
    divergence_weight: [0, 0.1, 0.5, 1]
    count_weight: [0, 0.1, 0.5, 1]
