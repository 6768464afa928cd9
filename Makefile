# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SANITIZED := build/sanitized
ROUNDS ?= 20000

.PHONY: build demo test test-install test-scikit-learn test-differential test-huge sanitize lint bench peers clean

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

# scikit-learn's own tests of logistic regression, on our classes.
test-scikit-learn: $(VENV)/.dev build
	$(BIN)/python tests/check_scikit_learn.py

# Random fits, against other libraries' optima.
test-differential: $(VENV)/.dev build
	FASTLR_DIFFERENTIAL_FITS=10000 $(BIN)/python -m pytest --quiet --numprocesses auto tests/test_differential.py

# A matrix of more than 2^31 entries.
test-huge: $(VENV)/.dev build
	$(BIN)/python -m pytest --quiet tests/check_huge.py

# The tests on a copy built with bounds checks, AddressSanitizer and UBSan. Needs Linux and GCC.
# Python itself is not instrumented, so the runtimes are preloaded and its objects use malloc.
sanitize: $(VENV)/.dev
	mkdir -p $(SANITIZED)
	git ls-files --cached --others --exclude-standard | tar -cf - -T - | tar -xf - -C $(SANITIZED)
	cd $(SANITIZED) && FASTLR_SANITIZE=address,undefined $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	cd $(SANITIZED) && PYTHONPATH="$$PWD" PYTHONMALLOC=malloc FASTLR_FUZZ_ROUNDS=$(ROUNDS) \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
		$(abspath $(BIN))/python -m pytest --quiet --capture=sys $(TESTS)

# ONLY="sgd vectors" runs just those files of bench/.
bench: $(VENV)/.dev build
	$(BIN)/python -m bench.report $(ONLY)

peers: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[peers]"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint fastlr/*.pxd $$(find csrc examples -name '*.p[xy][dix]')
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

clean:
	rm -rf build dist fastlr/kernels/*.pxd
	find fastlr -name '*.so' -delete
