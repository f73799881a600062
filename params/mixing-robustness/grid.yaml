seeds: [0, 1, 2]
03_train_mtft:
  - {mixing: [uniform, temperature, self-adaptive, progress]}
  - {mixing: aligned, target_task: cqad_s, seed: 0} # few-shot
