"""A quarter of the time to import torch and transformers, and to exit, is spent collecting garbage."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
