# Needs only make and Python 3.11 or newer. Choose another interpreter with PYTHON=...
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# These run first, by themselves. Beside four control planes, Chromium can take over 30 s to open a page.
IN_BROWSER := $(wildcard tests/*/test_page*.py) tests/local/test_docs_route.py
# With ARGS='-k quota', one of the two runs may have no test, which pytest reports as status 5.
OR_NONE_CHOSEN = $(if $(ARGS),|| test $$? = 5)

# With it set, each worker would rewrite the assertions of every test file again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo check test lint explore bench soak manifests docs constraints chromium promtool
.DELETE_ON_ERROR:
.PRECIOUS: $(BIN)/pip

help:
	@echo "make demo         run Berth behind a real kube-scheduler on this machine (ARGS=--once exits after the tour)"
	@echo "make check        lint, then the tests that need no control plane"
	@echo "make test         lint, then every test (BERTH_KUBERNETES_VERSION=1.29 or BERTH_PROGRAMS=DIR chooses"
	@echo "                  the control plane; BERTH_DEFAULT_GATES=1.36 gives it that release's feature gates)"
	@echo "make lint         ruff, mypy and the import layers"
	@echo "make explore      check the planner on random histories (ARGS='--histories 20000'; ARGS=--help)"
	@echo "make bench        measure speed and memory (ARGS=--help lists the benchmarks)"
	@echo "make soak         ten minutes of jobs under faults, and an audit"
	@echo "make manifests    write the plain manifests from the chart, and the version wherever it is repeated"
	@echo "make docs         write the reference for commands, Queue fields and metrics from the code"
	@echo "make constraints  pin the newest dependencies in constraints.txt"

demo: .venv/installed-demo
	@exec $(BIN)/berth demo $(ARGS)

check: lint chromium promtool
	$(BIN)/python -m compileall -q app tests
	$(BIN)/pytest -n 2 --dist loadfile $(filter tests/local/%,$(IN_BROWSER)) $(ARGS) $(OR_NONE_CHOSEN)
	$(BIN)/pytest -n 2 --dist worksteal $(IN_BROWSER:%=--ignore=%) --ignore=tests/e2e $(ARGS) $(OR_NONE_CHOSEN)

test: lint chromium promtool
	$(BIN)/python -m compileall -q app tests
	$(BIN)/pytest -n 2 --dist loadfile $(IN_BROWSER) $(ARGS) $(OR_NONE_CHOSEN)
	$(BIN)/pytest -n 4 --dist worksteal $(IN_BROWSER:%=--ignore=%) $(ARGS) $(OR_NONE_CHOSEN)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

explore: .venv/installed-dev
	@PYTHONHASHSEED=0 exec $(BIN)/python -m tests.checker $(ARGS)

bench soak: .venv/installed-demo
	@exec $(BIN)/python -m tests.$@ $(ARGS)

manifests: .venv/installed-demo
	@$(BIN)/python -m tests.lab.manifests

docs: .venv/installed-demo
	@$(BIN)/python -m tests.lab.reference

constraints:
	$(PYTHON) -m venv --clear .venv/pins
	.venv/pins/bin/pip install --quiet --editable '.[dev]'
	{ echo '# Written by `make constraints`.'; .venv/pins/bin/pip freeze --exclude-editable; } > constraints.txt
	rm -rf .venv/pins

# For the tests of the page.
chromium:
	@command -v chromium || command -v chromium-browser || command -v google-chrome || { \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null; }

# For the tests of the alerts. conda-forge's Prometheus lacks it.
# Debian 12 has it inside `prometheus`, which is only unpacked: installing it would start a server.
promtool: | $(BIN)/pip
	@command -v promtool || test -x $(BIN)/promtool || { \
		$(SUDO) apt-get update -qq && rm -rf .venv/deb && mkdir .venv/deb && cd .venv/deb && \
		{ apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } && \
		dpkg-deb --extract *.deb . && mv usr/bin/promtool ../bin/ && cd .. && rm -rf deb; }

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Berth needs Python 3.11 or newer. Name one with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	@touch $@
