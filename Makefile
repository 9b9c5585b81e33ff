PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
# NLTK refuses the data inside llama-index-core when it is hard-linked.
INSTALL := UV_LINK_MODE=copy $(UV) pip install --quiet

# The tests whose outcome may depend on the version of Python or of a framework.
VERSIONED_TESTS := $(wildcard tests/integrations tests/evidence tests/tracing) tests/test_annotations.py
OLDEST_FRAMEWORKS := langchain-core==0.3.0 langchain==0.3.0 langchain-text-splitters==0.3.0 \
	langchain-openai==0.2.0 langgraph==0.2.22 llama-index-core==0.12.0
NEWEST_PYTHON := 3.14

.PHONY: demo ui test test-oldest test-newest test-foreign lint bench

demo: $(VENV)/.demo
	$(BIN)/opengrade demo

ui: $(VENV)/.demo
	$(BIN)/opengrade ui

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist loadfile

# On the oldest supported LangChain, LangGraph and LlamaIndex.
test-oldest: .venv-oldest/.ready
	.venv-oldest/bin/pytest -q $(VERSIONED_TESTS)

# On the newest supported Python.
test-newest: .venv-newest/.ready
	.venv-newest/bin/pytest -q $(VERSIONED_TESTS)

# With the metric objects of Opik, Ragas, DeepEval, autoevals and LlamaIndex.
# Their pytest plugins would import them before the tests switch their telemetry off.
test-foreign: .venv-foreign/.ready
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 REQUIRE_FOREIGN_METRICS=1 \
		.venv-foreign/bin/pytest -q -p pytest_timeout tests/metrics/test_foreign.py
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		.venv-foreign/bin/pytest -q -p pytest_timeout tests/agents -k "deepeval or ragas"

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev .venv-foreign/.ready
	$(INSTALL) --python $(VENV) --compile-bytecode --group peers
	RAGAS_PYTHON=.venv-foreign/bin/python $(BIN)/python -m benchmarks

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.demo: pyproject.toml | $(UV)
	$(INSTALL) --python $(VENV) --compile-bytecode --editable '.[langchain,llama-index,ui]'
	touch $@

$(VENV)/.dev: pyproject.toml | $(UV)
	$(INSTALL) --python $(VENV) --editable '.[all]' --group dev
	touch $@

.venv-oldest/.ready: pyproject.toml Makefile | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	$(INSTALL) --python $(@D) --editable '.[otlp,ui]' --group test $(OLDEST_FRAMEWORKS)
	touch $@

.venv-newest/.ready: pyproject.toml | $(UV)
	python=$$(.ci/find-python $(NEWEST_PYTHON)) && $(UV) venv --quiet --clear --python "$$python" $(@D)
	$(INSTALL) --python $(@D) --editable '.[llama-index,otlp,ui]' --group test --group frameworks
	touch $@

.venv-foreign/.ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	$(INSTALL) --python $(@D) --editable . --group foreign-metrics
	touch $@
