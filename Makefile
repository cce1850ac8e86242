# Needs Python 3.11 or newer. Packages go into .venv, and programs that the machine lacks into .tools.

PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
# Without cached bytecode, each test worker would compile every test and SDK again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint test-slow check-deploy bench simulate yardstick lock setup programs bytecode

demo: .venv/.demo
	$(BIN)/psp-proxy demo

test: | $(UV)
	$(MAKE) --no-print-directory -j 3 programs lint bytecode
	$(BIN)/pytest -n 6 --dist worksteal

lint: .venv/.development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# This compiles the tests once, for all the workers. The run that follows reports any error.
bytecode: .venv/.development
	-$(BIN)/pytest --collect-only > /dev/null

test-slow: setup
	UV=$(UV) $(PYTHON) scripts/programs.py slow
	$(BIN)/pytest -m slow --ignore tests/deploy

check-deploy: .venv/.development | $(UV)
	UV=$(UV) $(PYTHON) scripts/programs.py deploy
	$(BIN)/pytest -m 'slow or not slow' tests/deploy

bench: setup
	$(BIN)/python -m bench $(ARGS)

simulate: .venv/.development
	$(BIN)/python -m tests.simulation $(ARGS)

yardstick: .venv/.development
	$(BIN)/python -m tests.yardstick $(ARGS)

# Keeps the versions already pinned; `make lock ARGS=--upgrade` moves them.
LOCK = $(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command 'make lock' $(ARGS)
lock: | $(UV)
	$(LOCK) --all-extras --group lint --group test --group sdks -o requirements/development.txt
	$(LOCK) --constraints requirements/development.txt -o requirements/runtime.txt
	$(LOCK) --constraints requirements/development.txt --extra otel -o requirements/tracing.txt
	$(LOCK) --constraints requirements/development.txt --extra demo -o requirements/demo.txt

setup: | $(UV)
	$(MAKE) --no-print-directory -j 2 .venv/.development programs

programs: | $(UV)
	UV=$(UV) $(PYTHON) scripts/programs.py test

.venv/.demo .venv/.development: .venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -r $< -e .
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
