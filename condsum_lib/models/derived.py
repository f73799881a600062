"""The base of a user's system that starts from a run, or from any other model."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

from condsum_lib.data.records import Summary
from condsum_lib.models.system import System


class ModelBasedSystem(System):
    """Its `summarize` calls `self.generate(records, **settings)`, for what the model writes.

    The settings are those of an entry of `systems`, such as `num_beams` or `truncation`.
    """

    model: str | os.PathLike[str] | None = None  # a run, a folder or a Hub id

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self.model = model or self.model

    @cached_property
    def generate(self) -> Callable[..., Sequence[Summary]]:
        """As `load` would. An evaluation puts its own here, with each dataset's prompt and a cache."""
        from condsum_lib.models.loading import load  # imports torch

        return load(self.model).summaries  # type: ignore[arg-type]
