"""Conditional summarization: MTFT and MODABS.

Import from the modules (`condsum_lib.mixing`, `condsum_lib.models`, ...). Their `__all__` lists are the
public surface; everything else may change. This file imports nothing, so that it loads at once.
"""

__all__: list[str] = []
