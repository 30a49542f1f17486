PYTHON ?= python3
BIN := .venv/bin
BEAM := 2.79.0
KERNELS := $(shell find beam_nb -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test test-floors test-runners fuzz lint docs

demo: .venv/installed
	$(BIN)/beam-nb train data/penguins.csv --target species --holdout 0.2

test: .venv/tools
	$(BIN)/pytest -q -n auto --dist worksteal

# The oldest scikit-learn and sqlglot that setup.py allows, ahead of the newest on the path.
test-floors: .venv/tools .cache/floors/installed
	PYTHONPATH=$(CURDIR)/.cache/floors $(BIN)/pytest -q -n auto tests/export tests/test_estimator.py

# Installed as a user would, not in place, and apart: the gcp extra makes Beam slower to import.
test-runners: .venv-runners/installed .cache/prism .cache/seaweedfs
	.venv-runners/bin/pytest -q -rs -o pythonpath=tests tests/runners

# The parsers, built with AddressSanitizer, on SECONDS of damaged files from SEED.
SECONDS ?= 30
SEED ?= 0
fuzz: .venv/tools
	$(BIN)/python tests/fuzz.py --seconds $(SECONDS) --seed $(SEED)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/tools
	$(BIN)/python docs/write_api.py > docs/api.md

.venv/installed: setup.py $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# Asked for by name, the installed package satisfies pip as it is, so only the extras are fetched and nothing is compiled.
.venv/tools: .venv/installed
	$(BIN)/pip install --quiet 'beam-nb[test,lint]'
	touch $@

.venv-runners/installed: setup.py $(KERNELS) $(shell find beam_nb -name '*.py' -o -name '*.html')
	test -x .venv-runners/bin/pip || $(PYTHON) -m venv .venv-runners
	.venv-runners/bin/pip install --quiet '.[aws,dask,gcp,test]' 'apache-beam==$(BEAM)' -r tests/runners/requirements.txt
	touch $@

.cache/floors/installed: setup.py | .venv/tools
	rm -rf $(@D)
	$(BIN)/pip install --quiet --no-deps --target $(@D) $$(grep -oE '(scikit-learn|sqlglot)>=[0-9.]+' setup.py | tr '>' '=')
	touch $@

.cache/prism:
	GOBIN=$(CURDIR)/.cache go install github.com/apache/beam/sdks/v2/go/cmd/prism@v$(BEAM)

# An S3 server. One on the PATH will do.
.cache/seaweedfs:
	command -v weed || micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge seaweedfs
