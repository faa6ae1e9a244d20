PYTHON ?= python3
BIN := .venv/bin
# The build hook would install every dependency a second time, to compile kernels that these targets compile in place.
export HATCH_BUILD_NO_HOOKS := 1

.PHONY: demo test test-cluster test-floors lint model bench product tools

demo: product
	$(BIN)/oddflow demo

# The kernels are compiled first, or each test process would do so.
test: tools
	$(BIN)/python -m oddflow.runtime.compiling
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/cluster

test-cluster: tools
	$(BIN)/pytest tests/cluster

# The lowest versions that pyproject.toml allows. An installed copy, so that its kernels are compiled by their numba.
test-floors: tools
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/floors
	$(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python .venv/floors --resolution lowest-direct \
		--requirements pyproject.toml --extra cluster .
	nice .venv/floors/bin/python -m tests.floors

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: product
	$(BIN)/python -m oddflow.lab.training

bench: tools
	$(BIN)/python -m tests.benchmarks

product: .venv/product
tools: .venv/tools

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m oddflow.runtime.compiling
	touch $@

.venv/tools: .venv/product
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
