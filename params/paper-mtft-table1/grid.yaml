# Notebook 05 adds the untuned rows.
03_train_mtft:
  - {model: [google-t5/t5-base, facebook/bart-large]}
