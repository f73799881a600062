# Training tasks that condsum derives, so that one document has several conditions. See readers/derived.py.
datasets:
  cnn_topics:
    title: CNN/DailyMail by topic
    origin: derived from Hermann et al. 2015, See et al. 2017; https://huggingface.co/datasets/abisee/cnn_dailymail
    licence: Apache 2.0 on the Hub card; the text is the publishers'
    prompt: {name: cnn topics}
    instruction: >-
      Summarize what this news article says about the topic. Article: {documents} Topic: {condition} Summary:
    sources:
      - {reader: cnn_topics, files: {train: cnn_dailymail/train.parquet, validation: cnn_dailymail/validation.parquet}}
      - reader: cnn_topics
        files: {train: cnn_dailymail/train.jsonl, validation: cnn_dailymail/validation.csv}
        tried: true

  pubmedqa_passages:
    title: PubMedQA passages
    origin: derived from Jin et al. 2019; https://github.com/pubmedqa/pubmedqa
    licence: MIT; the abstracts are PubMed's
    prompt: {name: pubmedqa passages}
    instruction: >-
      Quote the sentences of the text that answer the health question. Text: {documents} Question: {condition} Summary:
    sources:
      - reader: pubmedqa_passages
        files: {train: [pubmedqa/ori_pqal.json, pubmedqa/test_ground_truth.json]}
        tried: true
