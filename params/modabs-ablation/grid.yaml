04_train_modabs:
  - {divergence_weight: [0, 0.1], count_weight: [0, 0.5]} # summaries only, +Asp, +KLD and All
  - {layout: split}
