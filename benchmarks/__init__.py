"""Our speed beside the usual tools', on the same examples. `notebooks/benchmark.ipynb` runs them."""
