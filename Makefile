PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-oldest test-newest soak lint bench extension extension-check

demo: $(VENV)/.installed-lab,local
	$(BIN)/ipython --no-banner notebooks/demo.ipynb

test: lint
	$(BIN)/pytest --numprocesses=auto --dist=loadgroup

# Every dependency at its floor on the oldest Python, and the newest of everything. These need uv.
test-oldest: RESOLUTION = lowest-direct
test-oldest: TRIED ?= 3.11
test-newest: RESOLUTION = highest
test-newest: TRIED ?= 3.15
test-oldest test-newest:
	uv venv --clear --python $(TRIED) .venv-$@
	uv pip compile -q -p .venv-$@ --resolution $(RESOLUTION) --extra dask pyproject.toml -o .venv-$@/pins.txt
	uv pip install -q -p .venv-$@ -r .venv-$@/pins.txt -e . \
		hypothesis nbconvert openpyxl papermill playwright polars pytest pytest-timeout scipy socksio trustme
	.venv-$@/bin/pytest -q -k "not test_browser and not test_explorer and not test_the_tour" \
		$(addprefix tests/,notebook workspace engine store history providers/test_framing.py providers/test_network.py)

RUNS ?= 1000
SEED ?= 0
soak: $(VENV)/.installed-test
	$(BIN)/python -m tests.faults.soak $(RUNS) $(SEED)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.handover
	$(BIN)/python -m benchmarks.grep
	$(BIN)/python -m benchmarks.interactive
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
