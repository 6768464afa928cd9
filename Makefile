# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: build demo test lint bench peers clean

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "setuptools>=77" "Cython>=3.1" "numpy>=2.0"
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[test,lint]"
	touch $@

build: $(VENV)/.core
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev build
	$(BIN)/python -m pytest --quiet --numprocesses auto

# ONLY="sgd vectors" runs just those files of bench/.
bench: $(VENV)/.dev build
	$(BIN)/python -m bench.report $(ONLY)

peers: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[peers]"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint fastlr/*.pxd csrc/*.pyx csrc/*.pxd csrc/*.pxi
	$(BIN)/mypy

clean:
	rm -rf build dist fastlr/kernels/*.pxd
	find fastlr -name '*.so' -delete
