PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint clean

demo: .venv/.installed
	$(BIN)/harness run scenarios/demo.yaml

test: .venv/.installed-test
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal $(TESTS)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[test,$*]'
	@touch $@
