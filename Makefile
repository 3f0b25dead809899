# `make demo` and `make test` set up everything that they need in .venv.

# ChipWhisperer's library holds NumPy at 1.26, which has no wheels beyond Python 3.12.
SUPPORTED = import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(firstword $(foreach name,python3 python3.12 python3.11 python,\
	$(shell $(name) -c '$(SUPPORTED)' 2>/dev/null && echo $(name))))
BIN = .venv/bin
READY = .venv/installed

.PHONY: demo test lint notebooks

demo: $(READY)
	$(BIN)/fantomlab demo --out out/demo

# Each core has a worker, so the threads of BLAS would only spin.
test: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: $(READY)
	$(BIN)/jupyter lab notebooks

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or 3.12 is needed; name it with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv .venv

$(READY): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[all,dev]"
	@touch $@
