# Needs only Python 3.11 or later. Each target installs what it uses into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

MODEL := examples/digits/digits.onnx
BUNDLE := build/digits.aotc

.PHONY: demo test lint bench

demo: $(VENV)/installed
	@mkdir -p $(dir $(BUNDLE))
	$(BIN)/aotc compile $(MODEL) -o $(BUNDLE) --shape image=1x1x16x16
	@echo
	$(BIN)/aotc check $(MODEL) $(BUNDLE)
	@echo
	$(BIN)/python examples/digits/classify.py $(BUNDLE)
	@echo
	$(BIN)/aotc bench $(BUNDLE) --threads 1 --seconds 1

test: $(VENV)/installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find aotc examples runtime_c tests -name build -prune -o -name '*.[ch]' -exec $(BIN)/clang-format --dry-run --Werror {} +

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("aotc needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@echo 'Installing aotc, MLIR and clang into $(VENV). This takes a minute or two, once.'
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
