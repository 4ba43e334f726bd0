PYTHON ?= python3
BIN := .venv/bin
KERNELS := src/shrinkwise/estimates/kernels

.PHONY: demo test lint peers benchmark accuracy

demo: .venv/.plain
	$(BIN)/shrinkwise demo

# Numba's cache misses edits to the two files that other kernels call into.
test: .venv/.dev
	find src -name '*.nb[ic]' \( ! -newer $(KERNELS)/lanes.py -o ! -newer $(KERNELS)/simd.py \) -delete
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

peers: .venv/.dev
	benchmarks/install_peers.sh

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks.speed

accuracy: .venv/.dev
	$(BIN)/python -m benchmarks.accuracy_means
	$(BIN)/python -m benchmarks.accuracy_regression

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
