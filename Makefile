PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench

demo: $(VENV)/.installed-lab,local
	$(BIN)/ipython --no-banner notebooks/demo.ipynb

test: lint
	$(BIN)/pytest --numprocesses=auto --dist=loadgroup

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.handover
	$(BIN)/python -m benchmarks.grep

$(VENV)/.installed-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
