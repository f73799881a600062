04_train_modabs:
  - {system: modabs}
  - {system: modabs, run_name: plain, divergence_weight: 0, count_weight: 0} # sequence to sequence
  - {system: modabs, run_name: asp, divergence_weight: 0} # the paper's +Asp
  - {system: modabs, run_name: kld, count_weight: 0} # its +KLD
  - {system: modabs, run_name: split, layout: split}
