# The paper's 22 training tasks and five test sets. Several need a licence: see docs/datasets.md.
out_dir: reports/paper-mtft-table4
datasets: [mtft_training, mtft_evaluation]
tokenizer: google-t5/t5-base
