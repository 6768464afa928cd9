# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: build demo test test-install lint bench peers clean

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

# DATA=file trains on that file instead.
demo: build
ifdef DATA
	$(BIN)/fastlr train "$(DATA)" -o build/demo.fastlr
	$(BIN)/fastlr evaluate build/demo.fastlr "$(DATA)"
else
	$(BIN)/python examples/demo.py
endif

test: $(VENV)/.dev build
	$(BIN)/python -m pytest --quiet --numprocesses auto

# Builds twice, in new environments: from the sdist, and from the last commit by its git URL.
test-install: $(VENV)/.dev
	$(BIN)/python -m pytest --quiet tests/check_install.py

# ONLY="sgd vectors" runs just those files of bench/.
bench: $(VENV)/.dev build
	$(BIN)/python -m bench.report $(ONLY)

peers: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[peers]"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint fastlr/*.pxd csrc/*.pyx csrc/*.pxd csrc/*.pxi examples/*.pyx
	$(BIN)/mypy

clean:
	rm -rf build dist fastlr/kernels/*.pxd
	find fastlr -name '*.so' -delete
