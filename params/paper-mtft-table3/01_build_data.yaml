# The paper's 22 training tasks and five test sets. Several need a licence: see docs/datasets.md.
# `--set missing=stand-in` uses open stand-ins for those that you lack.
out_dir: reports/paper-mtft-table3
datasets: [mtft_training, mtft_evaluation]
tokenizer: google-t5/t5-base
