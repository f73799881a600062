03_train_mtft:
- {}
- mixing: params/study/rules.py:Unexplored
04_train_modabs:
- {}
- system: prompting
