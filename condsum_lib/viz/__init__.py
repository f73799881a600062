"""Figures and tables for the notebooks. They draw what they are given, and compute nothing."""

from condsum_lib.viz.tables import note, table

__all__ = ["note", "table"]
