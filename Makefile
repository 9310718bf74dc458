PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-backends lint traces bench docs

# The gate is shown a downgrade, so the demo succeeds when it blocks (exit code 1).
demo: $(VENV)/.core
	$(BIN)/spanscore score traces/
	$(BIN)/spanscore gate results-v1.json --baseline results-v2.json --html report.html; test $$? -eq 1

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist loadgroup

# Each server gets an environment of its own, which is large and is installed once.
test-backends: $(VENV)/.dev $(VENV)/backends/phoenix/.installed $(VENV)/backends/mlflow/.installed
	SPANSCORE_BACKENDS=$(abspath $(VENV)/backends) $(BIN)/pytest tests/test_live_backends.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs OPENAI_BASE_URL and OPENAI_MODEL: any OpenAI-compatible server will do.
traces: $(VENV)/.bench
	$(BIN)/python -m bench.experiment

bench: $(VENV)/.dev
	$(BIN)/python -m bench speed

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generate

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Phoenix does not start with the SDK's 1.46. This is the release that its own container pins.
PACKAGES_phoenix := arize-phoenix==20.26.1 opentelemetry-sdk==1.45.0
PACKAGES_mlflow := mlflow==3.19.0

$(VENV)/backends/%/.installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PACKAGES_$*)
	touch $@

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
