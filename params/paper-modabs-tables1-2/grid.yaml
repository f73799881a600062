# Each dataset's λ comes from a search on a fifth of it. To add the GPT rows, set `system: prompting`.
seeds: [0, 10, 42]
04_train_modabs:
  - {dataset: [d_cnndm, d_wikihow, oasum], system: [cluster, keywords, classifier]}
  - dataset: d_cnndm
    search: d_cnndm
    train_share: 0.2
    seed: 42
    divergence_weight: [0, 0.1, 0.5, 1]
    count_weight: [0, 0.1, 0.5, 1]
  - {dataset: d_cnndm, winner_of: d_cnndm}
  - dataset: d_wikihow
    search: d_wikihow
    train_share: 0.2
    seed: 42
    divergence_weight: [0, 0.1, 0.5, 1]
    count_weight: [0, 0.1, 0.5, 1]
  - {dataset: d_wikihow, winner_of: d_wikihow}
  - dataset: oasum
    search: oasum
    train_share: 0.2
    seed: 42
    divergence_weight: [0, 0.1, 0.5, 1]
    count_weight: [0, 0.1, 0.5, 1]
  - {dataset: oasum, winner_of: oasum}
