PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench extension extension-check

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
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.server

# Only these two need Node. The built extension is committed.
extension: labextension/node_modules
	cd labextension && npm run build

extension-check: labextension/node_modules
	cd labextension && npm run check

labextension/node_modules: labextension/package.json labextension/package-lock.json
	cd labextension && npm ci
	touch $@

# Even an editable install copies the built extension.
$(VENV)/.installed-%: pyproject.toml labextension/prebuilt/package.json
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# The real Claude Code and Codex, for the tests that skip without them.
CLIS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
.PHONY: clis
clis:
	npm install --prefix .clis --no-save --no-package-lock --no-audit --no-fund $(CLIS)
