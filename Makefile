PYTHON ?= python3
BIN := .venv/bin
GPU_VENV ?= build/gpu-venv

.PHONY: demo test test-gpu check bench docs

demo: .venv/with-plot
	$(BIN)/gaussmix demo

test: .venv/with-dev
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4

# PyTorch takes gigabytes, so it has its own environment. Without a GPU the kernels run in Triton's interpreter.
test-gpu: $(GPU_VENV)/installed
	$(GPU_VENV)/bin/python -m pytest -q tests/gpu tests/fitting/test_devices.py

docs: .venv/with-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
	@echo Open build/docs/index.html

check: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-dev
	$(BIN)/python benchmarks/passes.py
	$(BIN)/python benchmarks/whole_fits.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(GPU_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --no-compile --editable '.[gpu]' array-api-strict hypothesis jax pytest
	touch $@
