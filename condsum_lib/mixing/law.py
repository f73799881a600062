"""A mixing law predicts a run's losses from its mixture and its length, after RegMix (Liu et al. 2024)."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import least_squares, minimize
from scipy.special import expit, softmax

from condsum_lib.errors import CondsumError, suggest

MEAN = "mean loss"  # no task's name holds a space
_FEWEST_RUNS, _FOLDS = 8, 8
_EXTRA_SHARE = 0.1
_POWER_PRIOR, _WORTH_PRIOR, _DRIFT_PRIOR, _HARM_PRIOR, _SUPPLY_PRIOR = 0.3, 0.1, 0.1, 0.6, 1.0


def _curve(values: np.ndarray, shares: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
    """loss = c − a log Σ wᵢ freshᵢ^p + h Σ shareᵢ log(1 + repeatsᵢ) − b log length.

    Task i is trained on for shareᵢ × length. That time is fresh until it nears the task's supply, and the
    rest repeats it. Without lengths, all is fresh. `values` are [..., value], and the result [..., row].
    """
    intercept, slope, power, *others = np.moveaxis(values[..., None], -2, 0)
    tasks = shares.shape[1]
    fresh, overfitting = shares, 0.0
    if lengths is not None:
        drift, harm = others[tasks : tasks + 2]
        supply, trained = np.exp(values[..., None, -tasks:].clip(-20, 20)), shares * lengths[:, None]
        fresh = -supply * np.expm1(-trained / supply)
        repetition = (shares * np.log1p((trained - fresh) / supply)).sum(-1)
        overfitting = np.exp(harm.clip(-20, 20)) * repetition - drift * np.log(lengths)
    worth = softmax(values[..., None, 3 : 3 + tasks], axis=-1)
    return intercept - slope * np.log((worth * fresh ** expit(power)[..., None]).sum(-1)) + overfitting


def _fitted(shares: np.ndarray, lengths: np.ndarray | None, losses: np.ndarray) -> np.ndarray:
    """The values of `_curve` for one standardised loss.

    Weak priors draw all but c and a to 0, which keeps a fit of few runs stable. Where the runs cannot tell, a
    task's supply is thus about their length, and a much longer training is spread over all tasks.
    """
    tasks = shares.shape[1]

    def residuals(values: np.ndarray, priors: list[float]) -> np.ndarray:
        return np.concatenate([_curve(values, shares, lengths) - losses, values[..., 2:] * priors], -1)

    def jacobian(values: np.ndarray, priors: list[float]) -> np.ndarray:
        """All finite differences at once, where scipy would make a call for each value."""
        return (residuals(values + 1e-7 * np.eye(len(values)), priors) - residuals(values, priors)).T / 1e-7

    def fit(noise: float) -> np.ndarray:
        priors = [_POWER_PRIOR, *[_WORTH_PRIOR] * tasks]
        if lengths is not None:
            priors += [_DRIFT_PRIOR, _HARM_PRIOR * noise, *[_SUPPLY_PRIOR * noise] * tasks]
        return least_squares(
            residuals, [0, 1] + [0] * len(priors), jacobian, method="lm", ftol=1e-6, args=[priors]
        ).x

    values = fit(noise=0.5)
    # The cleaner the runs, the more they may say of the supplies.
    return values if lengths is None else fit(max(0.01, (_curve(values, shares, lengths) - losses).std()))


class MixingLaw:
    """Made by `fit_mixing_law`. Every table has a row per mixture, and a column per task or per loss.

    Wherever `steps` is left out, it is that of the longest run.
    """

    def __init__(
        self, mixtures: pd.DataFrame, losses: pd.DataFrame, steps: np.ndarray | None, runs: np.ndarray
    ) -> None:
        self.mixtures, self.losses, self.tasks = mixtures, losses, list(mixtures)
        self.steps, self.runs = steps, runs  # of each row
        self._centre, self._scale = losses.mean().to_numpy()[:, None], losses.std(ddof=0).to_numpy()[:, None]
        self._values = self._fit(np.arange(len(runs)))

    def predict(self, mixtures: pd.DataFrame, steps: ArrayLike | None = None) -> pd.DataFrame:
        """The losses that runs on these mixtures would have. A row's weights need not sum to 1."""
        predicted = self._predicted(self._values, self._shares_of(mixtures), steps)
        return pd.DataFrame(predicted.T, mixtures.index, self.losses.columns)

    def uncertainty(self, mixtures: pd.DataFrame, steps: ArrayLike | None = None) -> pd.DataFrame:
        """A standard deviation for each prediction, which grows away from what was tried.

        It joins the error on runs left out with the jackknife's estimate of the fit's own variance here. No
        run can show the law's own error at a greater length, so each e-fold adds the losses' whole spread.
        """
        by_fold = self._predicted(self._fold_values, self._shares_of(mixtures), steps)
        squared_error = ((self.left_out - self.losses) ** 2).mean().to_numpy()
        variance = (_FOLDS - 1) * by_fold.var(axis=0).T + squared_error
        if (lengths := self._lengths(steps, len(mixtures))) is not None:
            variance += (self._scale * np.log(lengths).clip(0)).T ** 2
        return pd.DataFrame(np.sqrt(variance), mixtures.index, self.losses.columns)

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """Each row's losses, as predicted by a law that was fitted without its run."""
        by_fold = self._predicted(self._fold_values, self.mixtures.to_numpy(), self.steps)
        return pd.DataFrame(by_fold[self._folds, :, self.losses.index], columns=self.losses.columns)

    @cached_property
    def run_ends(self) -> pd.Index:
        """The row of each run's last losses."""
        return pd.Index(
            pd.Series(self.runs if self.steps is None else self.steps).groupby(self.runs).idxmax()
        )

    @cached_property
    def spearman(self) -> pd.Series:
        """For each loss, and for their mean, how well the law ranks the ends of runs that were left out.

        Each is taken against uniform mixing at its length, since a law could rank runs by length alone.
        """
        uniform = self.predict(self.mixtures * 0 + 1, self.steps)
        predicted, measured = (
            self._with_mean(losses - uniform).loc[self.run_ends].rank()
            for losses in (self.left_out, self.losses)
        )
        varying = measured.columns[measured.std() * predicted.std() > 0]
        return predicted[varying].corrwith(measured[varying]).reindex(measured.columns, fill_value=0)

    def effects(self, steps: float | None = None) -> pd.DataFrame:
        """A row per task: how each loss changes if a tenth of a uniform mixture goes to that task instead."""
        uniform = pd.DataFrame(1 / len(self.tasks), self.tasks, self.tasks)
        shifted = (1 - _EXTRA_SHARE) * uniform + _EXTRA_SHARE * np.eye(len(self.tasks))
        return self.predict(shifted, steps) - self.predict(uniform, steps)

    def is_trusted(self, target: str = MEAN) -> bool:
        """Whether it beats a random ranking. One in 200 passes, or of the fewest runs, one in 20."""
        if target not in self.spearman:
            raise CondsumError(f"The law predicts no loss {target!r}. {suggest(target, self.spearman.index)}")
        return self.spearman[target] >= min(0.65, 2.6 / np.sqrt(len(self.run_ends) - 1))

    def recommend(self, target: str = MEAN, steps: float | None = None) -> dict[str, float]:
        """The `weights` for a training of so many steps. A poor fit recommends none.

        They have the largest gain over uniform mixing, less its standard deviation. So they leave uniform
        only where, and as far as, the runs show a gain.
        """
        if not self.is_trusted(target):
            raise CondsumError(
                f"The fit is too poor to recommend a mixture: on runs left out, Spearman's ρ is only "
                f"{self.spearman[target]:.2f}. Train more proxy runs, or longer ones."
            )
        is_averaged = self.losses.columns.isin(self._averaged_columns if target == MEAN else [target])
        laws, uniform = np.stack([self._values, *self._fold_values]), np.zeros(len(self.tasks))

        def change(logits: np.ndarray, caution: float) -> float:
            losses = self._predicted(laws, softmax([logits, uniform], axis=1), steps)[:, is_averaged].mean(1)
            fitted, *by_fold = losses[:, 0] - losses[:, 1]
            return fitted + caution * np.sqrt((_FOLDS - 1) * np.var(by_fold))

        # The cautious change has a kink at uniform, so its search starts from the bold optimum.
        best = minimize(change, minimize(change, uniform, (0,)).x.clip(-4, 4), (1,))
        weights = softmax(best.x if best.fun < 0 else uniform)
        return dict(zip(self.tasks, weights.round(3).tolist(), strict=True))

    @property
    def _averaged_columns(self) -> list[str]:
        """The training tasks' losses, without a held-out target's. If none is named for a task, all."""
        return [name for name in self.losses if name in self.tasks] or list(self.losses)

    def _with_mean(self, losses: pd.DataFrame) -> pd.DataFrame:
        return losses.assign(**{MEAN: losses[self._averaged_columns].mean(axis="columns")})

    def _shares_of(self, mixtures: pd.DataFrame) -> np.ndarray:
        if differing := set(mixtures).symmetric_difference(self.tasks):
            raise CondsumError(f"The mixtures' columns must be {self.tasks}. Check {differing.pop()!r}.")
        return _shares(mixtures[self.tasks]).to_numpy()

    def _lengths(self, steps: ArrayLike | None, rows: int) -> np.ndarray | None:
        """As multiples of the longest run."""
        if steps is None:
            return None if self.steps is None else np.ones(rows)
        if self.steps is None:
            raise CondsumError("To plan for a length, give fit_mixing_law the steps of each run too.")
        return _steps(steps, rows) / self.steps.max()

    def _predicted(self, values: np.ndarray, shares: np.ndarray, steps: ArrayLike | None) -> np.ndarray:
        return self._centre + self._scale * _curve(values, shares, self._lengths(steps, len(shares)))

    def _fit(self, rows: np.ndarray) -> np.ndarray:
        """[loss, value]"""
        lengths = None if self.steps is None else self._lengths(self.steps[rows], len(rows))
        standardised = (self.losses.to_numpy().T - self._centre) / np.where(self._scale, self._scale, 1)
        return np.stack([_fitted(self.mixtures.to_numpy()[rows], lengths, own[rows]) for own in standardised])

    @cached_property
    def _folds(self) -> np.ndarray:
        """Of each row. A run's rows stay together."""
        by_run = np.random.default_rng(0).permutation(self.runs.max() + 1) % _FOLDS
        return by_run[self.runs]

    @cached_property
    def _fold_values(self) -> np.ndarray:
        return np.stack([self._fit(np.flatnonzero(self._folds != fold)) for fold in range(_FOLDS)])


def fit_mixing_law(mixtures: pd.DataFrame, losses: pd.DataFrame, steps: ArrayLike | None = None) -> MixingLaw:
    """Fit each loss as a function of the mixture and, given each row's `steps`, of the length.

    A row is a run. With `steps`, a run that was validated several times has a row for each time: the rows
    with its label in the index or, if no label repeats, with its mixture.

    >>> mixtures = pd.DataFrame({"news": range(1, 10), "qa": range(9, 0, -1)})
    >>> law = fit_mixing_law(mixtures, 3 - np.log(mixtures))
    >>> law.predict(pd.DataFrame({"news": [0.25], "qa": [0.75]})).round(1).to_dict("records")
    [{'news': 2.1, 'qa': 1.0}]
    """
    if len(mixtures) != len(losses):
        raise CondsumError(f"There are {len(mixtures)} mixtures, but {len(losses)} rows of losses.")
    shares, losses = _shares(mixtures), _numbers(_in_order_of(mixtures, losses), "losses")
    runs = np.arange(len(shares))
    if steps is not None:
        steps, labels = _steps(_in_order_of(mixtures, steps), len(shares)), shares.index.get_level_values(0)
        runs = shares.groupby(list(shares) if labels.is_unique else labels).ngroup().to_numpy()
    if (count := runs.max() + 1) < _FEWEST_RUNS:
        raise CondsumError(f"A mixing law needs at least {_FEWEST_RUNS} runs, and there are {count}.")
    return MixingLaw(shares.reset_index(drop=True), losses.reset_index(drop=True), steps, runs)


def _in_order_of(mixtures: pd.DataFrame, rows: Any) -> Any:
    """Rows that have the mixtures' labels go by those, and any others by their places."""
    is_labelled = isinstance(rows, pd.DataFrame | pd.Series) and rows.index.is_unique
    return rows.loc[mixtures.index] if is_labelled and set(rows.index) == set(mixtures.index) else rows


def _steps(steps: ArrayLike, rows: int) -> np.ndarray:
    with suppress(TypeError, ValueError):
        by_row = np.broadcast_to(np.asarray(steps, float), rows)
        if np.isfinite(by_row).all() and (by_row > 0).all():
            return by_row
    raise CondsumError(f"steps must be a number above 0, or one for each of the {rows} rows.")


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
