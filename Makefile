# Each target builds the environment that it needs. It takes Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Packages are installed uncompiled, so Python must be free to cache the modules that get used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint exported examples pytest export reports docs

demo: .venv-demo/installed
	.venv-demo/bin/answer-calib demo --out out/demo

test: lint exported examples pytest

lint: .venv/installed
	$(BIN)/ruff check nbs tests benchmarks setup.py
	$(BIN)/ruff format --check nbs tests benchmarks setup.py
	$(BIN)/mypy
	$(BIN)/lint-imports

# A fresh export into an empty folder also shows up a module whose notebook is gone.
exported: .venv/installed
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cp -R nbs pyproject.toml "$$fresh" && \
	(cd "$$fresh" && nbdev-export) && \
	diff -ru -x __pycache__ -x data -x py.typed answer_calib "$$fresh/answer_calib" || \
	{ echo "answer_calib/ does not match nbs/: run 'make export', and delete any orphan"; exit 1; }

examples: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2

pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

export: .venv/installed
	$(BIN)/ruff format nbs tests benchmarks
	$(BIN)/nbdev-export
	$(BIN)/nbdev-clean

reports: .venv/installed
	$(BIN)/answer-calib reproduce --out reports

# Needs Quarto, which environment.yml provides.
docs: .venv/installed
	$(BIN)/nbdev-docs

.venv/installed: settings.ini constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[all,dev]"
	touch $@

.venv-demo/installed: settings.ini
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --no-compile -e .
	touch $@
