"""A run as it is stored: its folder, its name, its history, and whether it is still current."""

from condsum_lib.runs.folder import Manifest, Run, find_runs
from condsum_lib.runs.names import named_runs, run_label
from condsum_lib.runs.status import freshness

__all__ = ["Manifest", "Run", "find_runs", "freshness", "named_runs", "run_label"]
