"""A mixing law predicts a run's losses from its mixture, after RegMix (Liu et al. 2024)."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputRegressor

from condsum_lib.errors import CondsumError, suggest

MEAN = "mean loss"  # no task's name holds a space
_FEWEST_RUNS, _FOLDS = 8, 8
_TRUSTED_SPEARMAN = 0.65  # a random ranking of the fewest runs reaches this one time in twenty
_EXTRA_SHARE = 0.1


class _EffectiveData(RegressorMixin, BaseEstimator):
    """loss = c − a log Σ wᵢ shareᵢ^p. A task's batches are worth wᵢ, with diminishing returns as p < 1.

    A weak prior draws each log wᵢ to 0 and p to ½, so that the fit is stable with few runs. Its strength, and
    this form, were chosen by cross-validation on RegMix's training runs.
    """

    def fit(self, shares: np.ndarray, losses: np.ndarray) -> Self:
        self.centre_, self.scale_ = losses.mean(), losses.std()
        standardised = (losses - self.centre_) / (self.scale_ or 1)

        def residuals(values: np.ndarray) -> np.ndarray:
            errors = self._curve(shares, values) - standardised
            logit_power, log_weights = values[2:3], values[3:]
            return np.concatenate([errors, 0.3 * logit_power, 0.1 * log_weights])

        self.values_ = least_squares(residuals, [0, 1, 0] + [0] * shares.shape[1], method="lm").x
        return self

    def predict(self, shares: np.ndarray) -> np.ndarray:
        return self.centre_ + self.scale_ * self._curve(shares, self.values_)

    @staticmethod
    def _curve(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
        intercept, slope, logit_power = values[:3]
        return intercept - slope * np.log(shares ** expit(logit_power) @ softmax(values[3:]))


class MixingLaw:
    """Made by `fit_mixing_law`. Every table has a row per mixture, and a column per task or per loss."""

    def __init__(self, mixtures: pd.DataFrame, losses: pd.DataFrame) -> None:
        self.mixtures, self.losses, self.tasks = mixtures, losses, list(mixtures)
        self._model = MultiOutputRegressor(_EffectiveData()).fit(mixtures.to_numpy(), losses.to_numpy())

    def predict(self, mixtures: pd.DataFrame) -> pd.DataFrame:
        """The losses that runs on these mixtures would have. A row's weights need not sum to 1."""
        if differing := set(mixtures).symmetric_difference(self.tasks):
            raise CondsumError(f"The mixtures' columns must be {self.tasks}. Check {differing.pop()!r}.")
        shares = _shares(mixtures[self.tasks]).to_numpy()
        return pd.DataFrame(self._model.predict(shares), mixtures.index, self.losses.columns)

    def uncertainty(self, mixtures: pd.DataFrame) -> pd.DataFrame:
        """A standard deviation for each prediction, which grows away from the mixtures that were tried.

        It joins the error on runs left out with the jackknife's estimate of the fit's own variance here.
        """
        fit_variance = (_FOLDS - 1) * np.var([law.predict(mixtures) for law in self._fold_laws], axis=0)
        squared_error = ((self.left_out - self.losses) ** 2).mean().to_numpy()
        return pd.DataFrame(np.sqrt(fit_variance + squared_error), mixtures.index, self.losses.columns)

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """Each run's losses, as predicted by a law that was fitted without it."""
        parts = [law.predict(self.mixtures.drop(law.mixtures.index)) for law in self._fold_laws]
        return pd.concat(parts).sort_index()

    @cached_property
    def spearman(self) -> pd.Series:
        """For each loss, and for their mean, how well the law ranks the runs that were left out."""
        predicted, measured = (self._with_mean(losses).rank() for losses in (self.left_out, self.losses))
        varying = measured.columns[measured.std() * predicted.std() > 0]
        return predicted[varying].corrwith(measured[varying]).reindex(measured.columns, fill_value=0)

    def effects(self) -> pd.DataFrame:
        """A row per task: how each loss changes if a tenth of a uniform mixture goes to that task instead."""
        uniform = pd.DataFrame(1 / len(self.tasks), self.tasks, self.tasks)
        shifted = (1 - _EXTRA_SHARE) * uniform + _EXTRA_SHARE * np.eye(len(self.tasks))
        return self.predict(shifted) - self.predict(uniform)

    def is_trusted(self, target: str = MEAN) -> bool:
        if target not in self.spearman:
            raise CondsumError(f"The law predicts no loss {target!r}. {suggest(target, self.spearman.index)}")
        return self.spearman[target] >= _TRUSTED_SPEARMAN

    def recommend(self, target: str = MEAN) -> dict[str, float]:
        """The `weights` for notebook 03 with the lowest predicted loss. A poor fit recommends none."""
        if not self.is_trusted(target):
            raise CondsumError(
                f"The fit is too poor to recommend a mixture: on runs left out, Spearman's ρ is only "
                f"{self.spearman[target]:.2f}. Train more proxy runs, or longer ones."
            )
        is_averaged = self.losses.columns.isin(self._averaged_columns if target == MEAN else [target])

        def loss(logits: np.ndarray) -> float:
            return self._model.predict(softmax(logits)[None])[0, is_averaged].mean()

        best = softmax(minimize(loss, np.zeros(len(self.tasks))).x)
        return dict(zip(self.tasks, best.round(3).tolist(), strict=True))

    @property
    def _averaged_columns(self) -> list[str]:
        """The training tasks' losses, without a held-out target's. If none is named for a task, all."""
        return [name for name in self.losses if name in self.tasks] or list(self.losses)

    def _with_mean(self, losses: pd.DataFrame) -> pd.DataFrame:
        return losses.assign(**{MEAN: losses[self._averaged_columns].mean(axis="columns")})

    @cached_property
    def _fold_laws(self) -> list["MixingLaw"]:
        folds = KFold(_FOLDS, shuffle=True, random_state=0).split(self.mixtures)
        return [MixingLaw(self.mixtures.iloc[kept], self.losses.iloc[kept]) for kept, _ in folds]


def fit_mixing_law(mixtures: pd.DataFrame, losses: pd.DataFrame) -> MixingLaw:
    """Fit each loss as a function of the mixture. Both tables have a row per run.

    >>> mixtures = pd.DataFrame({"news": range(1, 10), "qa": range(9, 0, -1)})
    >>> law = fit_mixing_law(mixtures, 3 - np.log(mixtures))
    >>> law.predict(pd.DataFrame({"news": [0.25], "qa": [0.75]})).round(1).to_dict("records")
    [{'news': 2.1, 'qa': 1.0}]
    """
    if len(mixtures) != len(losses):
        raise CondsumError(f"There are {len(mixtures)} mixtures, but {len(losses)} rows of losses.")
    if len(mixtures) < _FEWEST_RUNS:
        raise CondsumError(f"A mixing law needs at least {_FEWEST_RUNS} runs, and there are {len(mixtures)}.")
    if losses.index.is_unique and set(losses.index) == set(mixtures.index):
        losses = losses.loc[mixtures.index]
    shares, losses = _shares(mixtures), _numbers(losses, "losses")
    return MixingLaw(shares.reset_index(drop=True), losses.reset_index(drop=True))


def _shares(mixtures: pd.DataFrame) -> pd.DataFrame:
    weights = _numbers(mixtures, "mixtures")
    totals = weights.sum(axis="columns")
    if (weights < 0).any(axis=None) or not totals.all():
        raise CondsumError("A mixture's weights cannot be negative, and at least one must be above 0.")
    return weights.div(totals.to_numpy(), axis="index")


def _numbers(table: pd.DataFrame, what: str) -> pd.DataFrame:
    if table.empty:
        raise CondsumError(f"The table of {what} is empty.")
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if len(faulty := numbers.columns[~np.isfinite(numbers).all()]):
        raise CondsumError(
            f"In the {what}, {faulty[0]!r} has a value that is missing or not a finite number."
        )
    return numbers
