out_dir: reports/demo
steps_per_epoch: 15 # the synthetic corpus is learnt in less than a pass
