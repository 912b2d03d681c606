PYTHON ?= python3
UV := $(or $(shell command -v uv 2>/dev/null),.uv/bin/uv)
SYNC := $(UV) sync --frozen --inexact --compile-bytecode --python $(PYTHON)
BIN := .venv/bin

.PHONY: book test test-slow dev

book: | $(UV)
	$(SYNC) --no-dev
	$(BIN)/verifier-ledger build

test: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto -m "not slow"

test-slow: dev
	$(BIN)/pytest -q -n auto -m slow

dev: | $(UV)
	$(SYNC) --all-extras

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv
