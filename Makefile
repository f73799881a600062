# Needs only Python 3.11 or newer. Choose another with `make demo PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# In the order of tests/conftest.py: xdist's own would leave the files of a few long tests for last.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
PIP_INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test test-fast lint gpu-check constraints

demo: .venv/.library
	$(BIN)/condsum run params/demo

test: $(INSTALLED)
	$(PYTEST)

test-fast: $(INSTALLED)
	$(PYTEST) -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One half with PART=correctness or PART=speed. In a conda environment: python scripts/gpu_check.py
gpu-check: .venv/.library
	$(BIN)/python scripts/gpu_check.py $(if $(PART),--part $(PART))

# Pins what .venv holds now. A local tag such as torch's +cpu is dropped, since PyPI has no such release.
constraints:
	$(BIN)/python -m pip list --format=freeze --exclude condsum --exclude pip --exclude setuptools > .venv/pins
	{ echo "# The releases that make installs. Refresh with: make constraints"; sed 's/+.*//' .venv/pins; } > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# With what the GPU check needs, since a GPU node may have no network.
.venv/.library: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) ".[gpu-check]"
	touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) ".[dev]"
	touch $@ .venv/.library
