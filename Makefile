PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find beam_nb -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/beam-nb train data/mllib.txt --holdout 0.2

test: .venv/tools
	$(BIN)/pytest -q -n auto

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: setup.py $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: setup.py $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch .venv/installed $@
