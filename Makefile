PYTHON ?= python3
BIN := .venv/bin

GAZEBO := .venv-gazebo
CONDA ?= $(shell command -v micromamba || command -v conda)

.PHONY: setup demo lint compile test test-library test-live setup-gazebo test-gazebo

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

# Fills the kernel cache, so that the two halves of the tests need not both do it.
compile: setup
	$(BIN)/pi-control run cartpole

test: setup
	$(MAKE) --jobs=2 --output-sync lint compile
	$(MAKE) --jobs=2 --output-sync --keep-going test-live test-library

test-live: setup
	$(BIN)/pytest -m 'live and not gazebo'

# The live tests run in real time, so these give way to them.
test-library: setup
	nice -n 10 $(BIN)/pytest -m 'not live and not gazebo'

setup-gazebo: $(GAZEBO)/installed

# Without the sqlite pin the physics plugin can fail to load, and Gazebo runs on without it.
$(GAZEBO)/installed: setup.py
	@test -n "$(CONDA)" || { echo "Gazebo comes from conda-forge: put micromamba or conda on the PATH."; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/$(GAZEBO) --override-channels -c conda-forge \
	    python=3.11 pip gz-sim9=9.5 gz-sim9-python gz-transport14-python gz-msgs11-python \
	    gz-math8-python sdformat15-python 'sqlite>=3.45'
	$(GAZEBO)/bin/pip install --quiet torch==2.13.0
	$(GAZEBO)/bin/pip install --quiet --editable '.[ros,test]'
	touch $@

test-gazebo: setup-gazebo
	$(CONDA) run --prefix $(CURDIR)/$(GAZEBO) pytest -m gazebo
