seeds: [0, 1, 2]
03_train_mtft:
  - {mixing: [uniform, temperature, self-adaptive, progress]}
  - {mixing: "params/mixing-robustness/rules.py:Veto"}
  - mixing: fixed # the control: uniform, but told which task is bad
    weights: {bad: 0, cnn_dailymail: 1, cosmos_qa: 1, ebm_findings: 1, mc_taco: 1, pubmedqa: 1, scitldr: 1}
  - {mixing: aligned, target_task: cqad_s, seed: 0} # few-shot
