03_train_mtft:
  - {mixing: proportional}
  - {mixing: temperature, temperature: [2, 4]}
  - {mixing: [adaptive, self-adaptive], gamma: [1, 2, 4]}
