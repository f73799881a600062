"""How well the mixing law ranks RegMix's unseen mixtures: `python scripts/rank_regmix.py FOLDER`.

FOLDER holds the CSV files that Liu et al. (2024) published with RegMix, such as train_mixture_1m.csv.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from condsum_lib.mixing import fit_mixing_law

DRAWS = {32: 10, 512: 1}  # how many samples of that many training runs are fitted
MODEL_SIZES = ("1m", "60m", "1B")


def read_runs(folder: Path, split: str, size: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    mixtures = pd.read_csv(folder / f"{split}_mixture_{size}.csv", index_col="index")
    losses = pd.read_csv(folder / f"{split}_pile_loss_{size}.csv", index_col="index")
    return mixtures, losses


def agreement(folder: Path, runs: int, seed: int) -> dict[str, float]:
    """Mean Spearman ρ at each model size, and how often the law's uncertainty covers its error at 1M."""
    mixtures, losses = read_runs(folder, "train", "1m")
    sample = mixtures.sample(runs, random_state=seed)
    law = fit_mixing_law(sample, losses.loc[sample.index])

    figures = {}
    for size in MODEL_SIZES:
        unseen, measured = read_runs(folder, "test", size)
        figures[f"rho_{size}"] = law.predict(unseen).corrwith(measured, method="spearman").mean()
    unseen, measured = read_runs(folder, "test", "1m")
    is_covered = (law.predict(unseen) - measured).abs() <= law.uncertainty(unseen)
    return {**figures, "within_one_sd": is_covered.to_numpy().mean()}


def fits(folder: Path) -> Iterator[dict[str, float]]:
    for runs, draws in DRAWS.items():
        for seed in range(draws):
            yield {"runs": runs, **agreement(folder, runs, seed)}


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    table = pd.DataFrame(fits(Path(folder)))
    print(table.groupby("runs").agg(["mean", "min", "max"]).round(3).T)
