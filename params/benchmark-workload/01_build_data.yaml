# The examples that docs/speed.md times: twelve of the MTFT paper's tasks, its MEDIQA test set, and D-WikiHow.
# Open files download into data_dir. Without WikiHow, D-CnnDM stands in; without BioASQ, PubMedQA does.
out_dir: reports/benchmark-workload
missing: stand-in
max_train_examples: 16384 # the mixing rules' cap; CNN/DailyMail alone has 287,113
datasets:
  - bioasq_multi
  - bioasq_single
  - cnn_dailymail
  - cochrane
  - copa
  - cosmos_qa
  - cqad_s
  - ebm_answers
  - ibm_evidence
  - mc_taco
  - scitldr
  - squad
  - mediqa_ans
  - d_wikihow
