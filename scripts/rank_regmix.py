"""How well the mixing law ranks RegMix's unseen mixtures: `python scripts/rank_regmix.py FOLDER`.

FOLDER holds the CSV files that Liu et al. (2024) published with RegMix, such as train_mixture_1m.csv.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from condsum_lib.mixing.law import MixingLaw, fit_mixing_law

DRAWS = {32: 10, 512: 1}  # how many samples of that many training runs are fitted
MODEL_SIZES = ("1m", "60m", "1B")


Runs = tuple[pd.DataFrame, pd.DataFrame]  # their mixtures, and their losses


def read_runs(folder: Path, split: str, size: str) -> Runs:
    mixtures = pd.read_csv(folder / f"{split}_mixture_{size}.csv", index_col="index")
    losses = pd.read_csv(folder / f"{split}_pile_loss_{size}.csv", index_col="index")
    return mixtures, losses


def mean_spearman(law: MixingLaw, mixtures: pd.DataFrame, losses: pd.DataFrame) -> float:
    return law.predict(mixtures).corrwith(losses, method="spearman").mean()


def share_within_one_sd(law: MixingLaw, mixtures: pd.DataFrame, losses: pd.DataFrame) -> float:
    errors = (law.predict(mixtures) - losses).abs()
    return (errors <= law.uncertainty(mixtures)).to_numpy().mean()


def fits(folder: Path) -> Iterator[dict[str, float]]:
    mixtures, losses = read_runs(folder, "train", "1m")
    unseen = {size: read_runs(folder, "test", size) for size in MODEL_SIZES}
    for runs, draws in DRAWS.items():
        for seed in range(draws):
            sample = mixtures.sample(runs, random_state=seed)
            law = fit_mixing_law(sample, losses.loc[sample.index])
            rhos = {f"rho_{size}": mean_spearman(law, *unseen[size]) for size in MODEL_SIZES}
            yield {"runs": runs, **rhos, "within_one_sd": share_within_one_sd(law, *unseen["1m"])}


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    table = pd.DataFrame(fits(Path(folder)))
    print(table.groupby("runs").agg(["mean", "min", "max"]).round(3).T)
