PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test

setup: .venv/installed

# torch goes first, so that nothing else picks its version.
.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[ros,test,lint]'
	touch $@

demo: setup
	$(BIN)/pi-control demo cartpole $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -m 'not gazebo'
