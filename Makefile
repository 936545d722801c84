# Each target sets up what it needs in a virtual environment. docs/contributing.md describes them.
PYTHON ?= python3
VENV ?= .venv
BASE ?= HEAD~1
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

SOURCES := pyproject.toml meson.build meson.options $(shell find src -type f -not -name '*.pyc')
INSTALL := $(BIN)/pip install --quiet
BUILD := $(INSTALL) --no-build-isolation --force-reinstall --no-deps .
# These need no library but ours, and so run once more on each narrower instruction set.
KERNEL_TESTS := $(addprefix tests/,_linalg _local _data/test_intake.py _native/test_sketch.py \
	$(addprefix _regression/test_,regress.py polyfit.py many.py) test_cython_api.py test_properties.py)

.PHONY: demo test lint check-packages sanitize compare compare-lapack survey bench bench-quick bench-check bench-site

$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --group build
	touch $@

$(VENV)/group-%: $(VENV)/base
	$(INSTALL) --group $*
	touch $@

$(VENV)/installed: $(VENV)/base $(SOURCES)
	$(INSTALL) --no-build-isolation . -Cbuild-dir=$(VENV)/build
	touch $@

demo: $(VENV)/installed $(VENV)/group-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/installed $(VENV)/group-test
	for isa in $$($(BIN)/python -c 'from fastlsq._native import supported; print(*supported()[:-1])'); do \
		echo "Kernels: $$isa"; FASTLSQ_MAX_ISA=$$isa $(BIN)/pytest -q $(KERNEL_TESTS) || exit 1; \
	done
	$(BIN)/pytest -q

lint: $(VENV)/installed $(VENV)/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(shell find src tests -name '*.pyx' -o -name '*.pxd')
	PYTHONPATH=src $(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist \
		$(subst /,.,$(patsubst src/%.pyi,%,$(filter %.pyi,$(SOURCES))))

check-packages: $(VENV)/group-package
	PYTHON=$(PYTHON) .ci/check-packages $(or $(FORMS),sdist wheel git)

# Bounds checks, AddressSanitizer and UndefinedBehaviorSanitizer, with GCC on Linux.
sanitize: $(VENV)/installed $(VENV)/group-test
	$(BUILD) --target $(VENV)/sanitized --upgrade -Cbuild-dir=$(VENV)/build-sanitized \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Dboundscheck=true \
		-Csetup-args=-Doptimization=1 -Csetup-args=-Ddebug=true
	PYTHONPATH=$(VENV)/sanitized LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1 \
		$(BIN)/pytest -q --capture=sys -m 'not resources'

compare: $(VENV)/installed $(VENV)/group-peers
	$(BIN)/python -m benchmarks.peers $(JOBS)

# A second build, in which LAPACK takes over from our kernels at the smallest size.
compare-lapack: $(VENV)/installed
	$(BUILD) --target $(VENV)/lapack --upgrade -Cbuild-dir=$(VENV)/build-lapack \
		-Csetup-args=-Dc_args='-DPANEL_ORDER=0 -DOWN_SOLVE_WORK=0 -DOWN_PIVOTING_DOUBLES=0'
	$(BIN)/python -m benchmarks.own_kernels $(VENV)/lapack

survey: $(VENV)/installed $(VENV)/group-peers
	$(BIN)/python -m benchmarks.survey $(SEED)

$(VENV)/asv-machine: $(VENV)/group-bench
	$(BIN)/asv machine --yes
	touch $@

bench: $(VENV)/asv-machine
	$(BIN)/asv run $(ASV) 'HEAD^!'

bench-quick: $(VENV)/installed $(VENV)/asv-machine
	$(BIN)/asv run --python=same --quick --dry-run --show-stderr

# Fails on a change beyond this factor, which noise does not reach, that the samples bear out.
bench-check: $(VENV)/asv-machine
	$(BIN)/asv continuous --factor 1.5 --interleave-rounds $(ASV) $(BASE) HEAD

bench-site: $(VENV)/asv-machine
	$(BIN)/asv publish
