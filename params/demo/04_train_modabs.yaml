out_dir: reports/demo
steps_per_epoch: 20 # the synthetic corpus is learnt in less than a pass
