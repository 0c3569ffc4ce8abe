# make demo [ARGS=--exit]     simulate drives, audit them and open the App
# make test [ARGS=tests/cli]  run the quick tests
# make test-slow              run the rest: install routes, browsers, crashes and real data
# make lint                   check style, types and the architecture

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROVIDE_MONGOD := $(BIN)/python -m fiftyone_fixy.dataset.mongod

PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: demo test test-slow lint

demo: $(VENV)/.installed
	@[ -n "$$FIFTYONE_DATABASE_URI" ] || $(PROVIDE_MONGOD)
	$(BIN)/fixy demo $(ARGS)

test: $(VENV)/.installed-dev
	@$(PROVIDE_MONGOD)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev
	@$(PROVIDE_MONGOD)
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@1.9.4 lint --config-path=.ci fiftyone_fixy/app

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing into $(VENV), which takes a few minutes the first time"
	$(BIN)/pip install -qq --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing into $(VENV), which takes a few minutes the first time"
	$(BIN)/pip install -qq --editable ".[dev]"
	@touch $@ $(VENV)/.installed
