PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find service detectors -name '*.py')

.PHONY: setup demo test lint model bench

setup: .venv/installed .venv/fresh-kernels

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# numba notices an edit to a kernel's own file, but not to the files that it calls into.
.venv/fresh-kernels: $(SOURCES) | .venv/installed
	find service detectors -name '*.nb[ic]' -delete
	touch $@

demo: setup
	$(BIN)/oddflow demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: setup
	$(BIN)/python -m oddflow.training

bench: setup
	$(BIN)/python -m tests.benchmarks
