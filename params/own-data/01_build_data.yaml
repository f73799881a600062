# Does public data help on your task? Point `path` and `columns` at your spreadsheet, and remove `note`.
# docs/own-data.md explains every key.
out_dir: reports/own-data
datasets: [cqad_s, pubmedqa, scitldr] # public tasks; they download into data_dir
own:
  mine:
    path: params/own-data/sample.csv
    columns: {condition: question, documents: document, references: summary}
    validation_share: 0.15
    test_share: 0.25
    note: a synthetic sample, about an invented tool library
