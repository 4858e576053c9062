# Each target first installs what it needs into $(VENV). `make test PYTHON=... VENV=...` picks another.
VENV ?= .venv
PYTHON ?= python3
# `make test MARKS=` runs every test, with optimised code.
MARKS ?= not slow
# Tests spend most of their time compiling, and LLVM's optimiser doubles it.
ifeq ($(firstword $(MARKS)),not)
test: export JAX_DISABLE_MOST_OPTIMIZATIONS = 1
endif
BIN := $(VENV)/bin

.PHONY: verify test lint docs notebooks bench studies

verify: $(VENV)/.base
	$(BIN)/jaxrl-tab verify --out out/verify

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile -m '$(MARKS)'

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

notebooks: $(VENV)/.dev
	$(BIN)/python notebooks/refresh.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed

studies: $(VENV)/.base
	$(BIN)/python -m benchmarks.studies.contraction
	$(BIN)/python -m benchmarks.studies.cpi_bound
	$(BIN)/python -m benchmarks.studies.step_rules
	$(BIN)/python -m benchmarks.studies.api_cpi
	$(BIN)/python -m benchmarks.studies.labels
	$(BIN)/python -m benchmarks.studies.occupancy_shift
	$(BIN)/python -m benchmarks.studies.stay_switch
	$(BIN)/python -m benchmarks.studies.regret

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q $(PIP_FLAGS) -e '.[$*]'
	touch $@ $(VENV)/.base $(if $(filter dev,$*),$(VENV)/.docs)
