# `make demo` and `make test` set up everything that they need in .venv.

# ChipWhisperer's library holds NumPy at 1.26, which has no wheels beyond Python 3.12.
# So a Python that can have it comes first. Then 3.13, the last with wheels for Intel Macs, and 3.14,
# since `python3` may be too new for some wheels.
WITH_HARDWARE = import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
SUPPORTED = import sys; sys.exit(sys.version_info < (3, 11))
passing = $(foreach name,python3.13 python3.14 python3 python3.12 python3.11 python,\
	$(shell $(name) -c '$(1)' 2>/dev/null && echo $(name)))
PYTHON ?= $(firstword $(call passing,$(WITH_HARDWARE)) $(call passing,$(SUPPORTED)))
BIN = .venv/bin
READY = .venv/installed

.PHONY: demo test lint manual notebooks environment

demo: environment
	$(BIN)/fantomlab demo --out out/demo

# Each core has a worker, so the threads of BLAS would only spin.
test: environment
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

manual: $(READY)
	NO_MKDOCS_2_WARNING=1 PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build
	@echo "Open out/manual/index.html"

notebooks: environment
	$(BIN)/jupyter lab notebooks

environment: $(READY)
	@$(BIN)/python -c '$(WITH_HARDWARE)' || echo "notice: going on without the hardware extra." \
		"For a ChipWhisperer, install Python 3.11 or 3.12 and remove .venv." >&2

$(BIN)/pip:
	@$(or $(PYTHON),false) -c '$(SUPPORTED)' || \
		{ echo "Python 3.11 or later is needed; name it with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv .venv

$(READY): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[all,dev]"
	@touch $@
