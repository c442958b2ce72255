PYTHON ?= python3
BIN := .venv/bin
STRESS := fuzz limits hostile growth mutate soak
PYTEST := $(BIN)/pytest -q

.DEFAULT_GOAL := help
.PHONY: help run test test-clients test-live test-lowest test-newest lint format check contracts snapshots bench stress stress-quick pins

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{printf "  %-13s %s\n", $$1, $$2}'

run: .venv/run.stamp ## Serve; flags go in ARGS="--port 8091"
	@$(BIN)/gateway serve $(ARGS)

test: .venv/dev.stamp ## Run every test that needs no real client or model
	$(PYTEST) -n auto --maxprocesses 4 -m "not clients and not live" $(ARGS)

test-clients: .venv/dev.stamp tests/clients/node_modules ## Run real Codex, OpenCode and Chromium, and install the package afresh
	$(PYTEST) -m clients $(ARGS)

test-live: .venv/dev.stamp ## Run a real local model, and any provider whose key is set
	$(BIN)/python -m tests.live.prepare
	$(PYTEST) -m live tests/live $(ARGS)

test-lowest: .venv/dev.stamp ## Install the lowest allowed versions in a scratch venv, and serve with them
	$(PYTEST) tests/clients/dependency_versions.py -k lowest

test-newest: .venv/dev.stamp ## The same with the newest allowed versions; not in CI, since its result changes over time
	$(PYTEST) tests/clients/dependency_versions.py -k newest

lint: .venv/dev.stamp ## Check style, types (for Windows and macOS too), imports, and that contracts/ and the docs' tables match the code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports
	$(BIN)/python -m contracts --check

check: lint test test-clients test-lowest test-live stress-quick ## All that CI runs

format: .venv/dev.stamp ## Format the code
	$(BIN)/ruff check --fix --quiet
	$(BIN)/ruff format

contracts: .venv/dev.stamp ## Write contracts/ and the docs' tables from the code
	$(BIN)/python -m contracts

snapshots: .venv/dev.stamp ## Write snapshots/ anew; read the diff before you commit it
	$(PYTEST) -m "not clients and not live" --snapshot-update $(ARGS)

bench: .venv/dev.stamp ## Measure the gateway and its peers in one run
	$(BIN)/python -m benchmarks $(ARGS)

stress: $(STRESS:%=stress-%) ## Fuzz, try the limits, and check growth, mutants and a soak; one alone is stress-fuzz

stress-quick: .venv/stress.stamp ## The short, seeded form of each
	set -e; for check in $(STRESS); do $(BIN)/python -m stress $$check --quick; done

stress-%: .venv/stress.stamp
	$(BIN)/python -m stress $* $(ARGS)

pins: ## Pin the newest versions in constraints.txt; needs uv
	uv pip compile --quiet --upgrade --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/run.stamp

.venv/stress.stamp: .venv/dev.stamp
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,stress]'
	@touch $@

tests/clients/node_modules: tests/clients/package.json
	npm install --prefix tests/clients --no-package-lock --no-audit --no-fund
	@touch $@
