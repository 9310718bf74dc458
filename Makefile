PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint traces bench docs

# The gate is shown a downgrade, so the demo succeeds when it blocks (exit code 1).
demo: $(VENV)/.core
	$(BIN)/spanscore score traces/
	$(BIN)/spanscore gate results-v1.json --baseline results-v2.json --html report.html; test $$? -eq 1

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs OPENAI_BASE_URL and OPENAI_MODEL: any OpenAI-compatible server will do.
traces: $(VENV)/.bench
	$(BIN)/python -m bench.experiment

bench: $(VENV)/.dev
	$(BIN)/python -m bench.speed

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
