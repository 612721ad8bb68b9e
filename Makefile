# Every target installs what it needs into .venv. Override any of these: make demo TORCH=torch==2.9.1
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test verify lowest lint docs figures bench wheel clean

demo: $(VENV)/.installed  ## train small models and draw them against theory
	@$(BIN)/tbounds demo

test: $(VENV)/.installed-dev  ## the quick tests, and every example in the docstrings and docs
	$(BIN)/pytest -q -n 2 --dist worksteal

verify: $(VENV)/.installed-dev  ## the long statistical checks
	$(BIN)/pytest -q -m verify -n 2 --dist loadfile --durations=10

lowest:  ## the quick tests with the lowest versions that pyproject.toml declares, in build/lowest
	test -x build/lowest/bin/pip || $(PYTHON) -m venv build/lowest
	build/lowest/bin/pip install -q $$($(PYTHON) .ci/lowest.py) -e ".[test]"
	build/lowest/bin/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed-dev  ## style, types and import order
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev  ## the site, in build/docs
	$(BIN)/python docs/generate.py --check
	$(BIN)/sphinx-build -q -W --keep-going -d build/doctrees docs build/docs
	@echo "Open build/docs/index.html"

figures: $(VENV)/.installed-dev  ## redraw the docs' figures and reference pages from the committed tables and the code
	$(BIN)/python docs/redraw.py
	$(BIN)/python docs/audits/redraw.py
	$(BIN)/python docs/heads/redraw.py
	$(BIN)/python docs/generate.py

bench: $(VENV)/.installed-dev  ## every benchmark against its baseline
	$(BIN)/python -m tests.benchmarks

wheel: $(VENV)/.installed-dev  ## build the wheel, and run the demo from it outside the checkout
	$(BIN)/python .ci/check_wheel.py "$(TORCH)"

clean:
	rm -rf build dist docs/generated

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "$(TORCH)" -e .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q "$(TORCH)" -e ".[dev]"
	@touch $@
