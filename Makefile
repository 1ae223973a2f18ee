# Each target builds the environment that it needs. It takes Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Packages are installed uncompiled, so Python must be free to cache the modules that get used.
unexport PYTHONDONTWRITEBYTECODE
UV_INSTALL := .venv-lowest/bin/uv pip install --python .venv-lowest

# Keeps the environment $(1) if it is usable, and otherwise makes it afresh.
RECENT := import sys; sys.exit(sys.version_info < (3, 11))
define environment
@$(1)/bin/python -c 'import pip; $(RECENT)' 2>/dev/null || { rm -rf $(1); \
$(PYTHON) -c '$(RECENT)' || { echo "$(TOO_OLD)" >&2; exit 1; }; $(PYTHON) -m venv $(1); }
endef
TOO_OLD = $(PYTHON) is not Python 3.11 or later. Name one that is: make $(MAKECMDGOALS) PYTHON=python3.12

.PHONY: demo test dynamic static lint exported examples pytest export reports test-reports docs lowest

demo: .venv-demo/installed
	.venv-demo/bin/answer-calib demo --out out/demo

# The static checks run at low priority, on whatever time the tests spend waiting.
test: .venv/installed
	$(MAKE) -j2 dynamic static

dynamic: examples
	$(MAKE) pytest

static: .venv/installed
	nice -n 19 $(MAKE) lint exported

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

# By default the files with the fewest tests go last. Those are slow, and leave a worker idle.
pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

export: .venv/installed
	$(BIN)/ruff format nbs tests benchmarks
	$(BIN)/nbdev-export
	$(BIN)/nbdev-clean

# All of reports/, one step at a time, since some are timings. It needs the reference data that
# CONTRIBUTING.md describes. `reproduce` goes last, as it writes the index.
# For a part: make reports ONLY="reproduce ask", or SKIP=roscoe_parity.
ONLY ?= cascades cascade_peers cascade recent_pools signals guarantee reading reading_peers compare ask serve roscoe_parity reproduce
reports:
	$(MAKE) -j1 $(addprefix report-,$(filter-out $(SKIP),$(ONLY)))

report-reproduce: .venv/installed
	$(BIN)/answer-calib reproduce --out reports

report-cascades: .venv/installed
	mkdir -p out
	$(BIN)/papermill nbs/reports/cascades.ipynb out/cascades.ipynb -p out reports/cascades

report-%: .venv/installed
	$(BIN)/python benchmarks/$*.py

# `make test` cross-validates the policies in one of the paper's ten settings. This does so in all.
test-reports: .venv/installed
	ANSWER_CALIB_ALL_REPORTS=1 $(BIN)/pytest tests/test_paper_reproduce.py

# Needs Quarto, which environment.yml provides.
docs: .venv/installed
	$(BIN)/nbdev-docs

# Proves the lower bounds in settings.ini: the demo without any extra, and then the tests with all.
# torch goes in before the other extras, whose newest sympy would rule out the lowest torch.
lowest:
	rm -rf .venv-lowest
	$(call environment,.venv-lowest)
	.venv-lowest/bin/python -m pip install --quiet uv
	$(UV_INSTALL) --resolution lowest-direct -e .
	.venv-lowest/bin/answer-calib demo --out .venv-lowest/demo
	$(UV_INSTALL) --resolution lowest-direct -e ".[local]"
	$(UV_INSTALL) --resolution lowest-direct -e ".[all]"
	$(UV_INSTALL) hypothesis langchain-openai pytest "transformers[serving]"
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest $(TESTS)

# pip fetches torch, since uv would not see a CPU build that pip is configured to find. uv installs
# the rest several times faster, and pip takes over where only it can reach an index.
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt
.venv/installed: settings.ini constraints.txt
	$(call environment,.venv)
	$(PIP_INSTALL) --no-deps torch uv
	$(BIN)/uv pip install --quiet --python .venv -c constraints.txt -e ".[all,dev]" || \
	$(PIP_INSTALL) -e ".[all,dev]"
	touch $@

.venv-demo/installed: settings.ini
	$(call environment,.venv-demo)
	.venv-demo/bin/python -m pip install --quiet --no-compile -e .
	touch $@
