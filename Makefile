# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
PYTEST := $(BIN)/python -m pytest --quiet
ROUNDS ?= 20000
# Importing Polars crashes under ThreadSanitizer.
THREAD_TESTS = -k "(thread or team or every_family) and not numba and not python" \
	$$(grep -rlE --include='*.py' '^def test.*(thread|team)' tests | xargs grep -L "import polars")

.PHONY: build demo test test-lowest test-newest test-install test-scikit-learn test-differential \
	test-huge sanitize sanitize-threads lint bench peers clean

# Copies the source to build/TARGET, so that the usual build stays as it is.
COPY = rm -rf build/$@ && mkdir -p build/$@ && git ls-files --cached --others --exclude-standard \
	| tar -cf - -T - | tar -xf - -C build/$@

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade setuptools Cython numpy
	$(INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --no-build-isolation --editable ".[test,lint]"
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

# TESTS passes arguments to pytest, here and in the targets that follow.
test: $(VENV)/.dev build
	$(PYTEST) --numprocesses auto --dist loadgroup $(TESTS)

# Every package at the lowest version that pyproject.toml allows. The old ones use what their own
# dependencies have since deprecated.
test-lowest:
	$(COPY)
	grep -oE '"[A-Za-z][^"]*>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > build/$@/lowest.txt
	PIP_CONSTRAINT=lowest.txt PYTEST_ADDOPTS="-W ignore::DeprecationWarning" \
		$(MAKE) -C build/$@ test PYTHON=$(OLDEST_PYTHON) VENV=.venv

test-newest:
	$(COPY)
	$(MAKE) -C build/$@ test PYTHON=$(NEWEST_PYTHON) VENV=.venv

# Builds twice, in new environments: from the sdist, and from the last commit by its git URL.
test-install: $(VENV)/.dev
	$(PYTEST) tests/check_install.py

# scikit-learn's own tests of logistic regression, on our classes.
test-scikit-learn: $(VENV)/.dev build
	$(BIN)/python tests/check_scikit_learn.py

# Random fits, against other libraries' optima.
test-differential: $(VENV)/.dev build
	FASTLR_DIFFERENTIAL_FITS=10000 $(PYTEST) --numprocesses auto tests/test_differential.py

# A matrix of more than 2^31 entries.
test-huge: $(VENV)/.dev build
	$(PYTEST) tests/check_huge.py

# The sanitizers need Linux and GCC. Python is not instrumented, so their runtimes are preloaded.
sanitize: $(VENV)/.dev
	$(COPY)
	cd build/$@ && FASTLR_SANITIZE=address,undefined $(BIN)/python setup.py --quiet build_ext --inplace
	cd build/$@ && PYTHONPATH="$$PWD" PYTHONMALLOC=malloc FASTLR_FUZZ_ROUNDS=$(ROUNDS) \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTEST) --capture=sys $(TESTS)

sanitize-threads: $(VENV)/.dev
	$(COPY)
	cd build/$@ && FASTLR_SANITIZE=thread $(BIN)/python setup.py --quiet build_ext --inplace
	cd build/$@ && PYTHONPATH="$$PWD" OPENBLAS_NUM_THREADS=1 \
		TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libtsan.so)" \
		$(PYTEST) --capture=sys $(or $(TESTS),$(THREAD_TESTS))

# ONLY="sgd vectors" runs just those files of bench/.
bench: $(VENV)/.dev build
	$(BIN)/python -m bench.report $(ONLY)

peers: $(VENV)/.dev
	$(INSTALL) --no-build-isolation --editable ".[peers]"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint fastlr/*.pxd $$(find csrc examples -name '*.p[xy][dix]')
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

clean:
	rm -rf build dist fastlr/kernels/*.pxd
	find fastlr -name '*.so' -delete
