# Aspect datasets. The limits are those of the MODABS paper's Table C2.
datasets:
  d_cnndm:
    <<: &cnndm_limits {kind: aspects, max_source_tokens: 11264, max_summary_tokens: 76, max_aspects: 12}
    title: D-CnnDM
    origin: built from CNN/DailyMail by the rules of Guo and Vosoughi 2024
    licence: Apache 2.0 on the Hub card; the text is the publishers'
    disorder: merge
    max_merged: 11 # the most in the authors' data
    sources:
      - reader: cnn_dailymail
        files:
          train: cnn_dailymail/train.parquet
          validation: cnn_dailymail/validation.parquet
          test: cnn_dailymail/test.parquet
      - reader: cnn_dailymail
        files: {train: cnn_dailymail/train.jsonl, validation: cnn_dailymail/validation.csv, test: cnn_dailymail/test.jsonl}
        tried: true

  d_wikihow:
    <<: &wikihow_limits {kind: aspects, max_source_tokens: 2040, max_summary_tokens: 20, max_aspects: 16}
    title: D-WikiHow
    origin: built from WikiHow (Koupaee and Wang 2018) by the rules of Guo and Vosoughi 2024
    licence: CC BY-NC-SA 3.0; do not republish it
    obtain: Download wikihowSep.csv by hand, from the link at https://github.com/mahnazkoupaee/WikiHow-Dataset.
    disorder: shuffle
    stand_ins: [d_cnndm]
    sources:
      - reader: wikihow
        files: {train: [wikihow/wikihowSep.csv, wikihow/all_val.txt, wikihow/all_test.txt]}
        tried: true

  oasum:
    title: OASum, shuffled
    origin: Yang et al. 2023; https://huggingface.co/datasets/kqsong/OASum
    licence: CC BY-SA 3.0
    kind: aspects
    max_source_tokens: 8192
    max_summary_tokens: 128
    max_aspects: 8
    disorder: shuffle
    sources:
      - {reader: oasum, files: {train: oasum/train.jsonl, validation: oasum/valid.jsonl, test: oasum/test.jsonl}}
      - reader: oasum
        files: {train: oasum/train.parquet, validation: oasum/validation.parquet, test: oasum/test.parquet}

  d_cnndm_released:
    <<: *cnndm_limits
    title: D-CnnDM, as released
    origin: &dataverse Guo and Vosoughi 2024; https://doi.org/10.7910/DVN/OEE1RI
    licence: &unverified see the Dataverse page
    obtain: Download D-CnnDM.zip from https://doi.org/10.7910/DVN/OEE1RI, and unpack it there.
    min_aspects: 1
    stand_ins: [d_cnndm]
    sources:
      - reader: released
        files: {train: D-CnnDM/train.csv, validation: D-CnnDM/validation.csv, test: D-CnnDM/test.csv}

  d_wikihow_released:
    <<: *wikihow_limits
    title: D-WikiHow, as released
    origin: *dataverse
    licence: *unverified
    obtain: Download D-WikiHow.zip from https://doi.org/10.7910/DVN/OEE1RI, and unpack it there.
    stand_ins: [d_wikihow, d_cnndm]
    sources:
      - reader: released
        files: {train: D-WikiHow/train.csv, validation: D-WikiHow/validation.csv, test: D-WikiHow/test.csv}

  aclsum: # not in the paper: its sentences are in order, and every paper has three aspects
    title: ACLSum
    origin: Takeshita et al. 2024; https://github.com/sobamchan/aclsum
    licence: MIT
    kind: aspects
    sources:
      - reader: aclsum
        files: {train: aclsum/train.jsonl, validation: aclsum/val.jsonl, test: aclsum/test.jsonl}
        tried: true
