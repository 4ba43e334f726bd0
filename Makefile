PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint peers benchmark accuracy

demo: .venv/.plain
	$(BIN)/shrinkwise demo

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

peers: .venv/.dev
	benchmarks/install_peers.sh

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks.speed

accuracy: .venv/.dev
	$(BIN)/python -m benchmarks.league_means
	$(BIN)/python -m benchmarks.league_regression
	$(BIN)/python -m benchmarks.league_curves
	$(BIN)/python -m benchmarks.league_families
	$(BIN)/python -m benchmarks.accuracy_means
	$(BIN)/python -m benchmarks.accuracy_covariates
	$(BIN)/python -m benchmarks.accuracy_counts
	$(BIN)/python -m benchmarks.accuracy_pooled
	$(BIN)/python -m benchmarks.accuracy_regression

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
