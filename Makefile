# Each target first sets up .venv, and needs only Python 3.11 or later. `make PYTHON=/path/to/python3` picks one.
BIN := .venv/bin
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1 && echo $$name && break; done)

.PHONY: run install test test-all lint lint-python lint-dashboard dashboard bench chaos fuzz generate lock setup
# The tests start Python a thousand times.
unexport PYTHONDONTWRITEBYTECODE

# ARGS goes to `terret chat`, as in: make run ARGS="--workspace ~/project"
run: setup
	@$(BIN)/python scripts/build_dashboard.py || echo "Going on without the dashboard. \`make dashboard\` tries again." >&2
	@command -v terret >/dev/null || echo "The \`terret\` command is $(BIN)/terret. \`make install\` puts it on your PATH." >&2
	@$(BIN)/terret chat $(ARGS)

# A link, so that the command follows the clone. Activating .venv would make Terret's Python the agent's too.
install: dashboard
	@mkdir -p "$$HOME/.local/bin"
	@[ "$$HOME/.local/bin/terret" -ef $(BIN)/terret ] || ln -s "$$PWD/$(BIN)/terret" "$$HOME/.local/bin/terret"
	@echo "The command is $$HOME/.local/bin/terret."
	@command -v terret >/dev/null || echo 'Add its folder to your PATH: export PATH="$$HOME/.local/bin:$$PATH"'

# ARGS goes to pytest. Many tests wait on leases and restarts, so there are more workers than a small machine has cores.
test: lint
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(BIN)/pytest -q --numprocesses 3 --no-loadscope-reorder -m "not real_model and not slow"
	$(BIN)/pytest -q -m "real_model and not slow"
endif

# Adds the tests that would take `make test` past 15 minutes on two cores.
test-all: test
	$(BIN)/pytest -q --numprocesses 3 -m "slow and not real_model"
	$(BIN)/pytest -q -m "slow and real_model"

lint: setup
	@$(MAKE) --no-print-directory --jobs 2 --output-sync lint-python lint-dashboard

lint-python:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	buf=$$($(BIN)/python -m terret.launcher.programs) && "$$buf" lint proto

lint-dashboard:
	$(BIN)/python scripts/build_dashboard.py run --silent lint

dashboard: setup
	@$(BIN)/python scripts/build_dashboard.py

bench: dashboard
	$(BIN)/python -m tests.benchmarks $(ARGS)

# The full chaos test, of which `make test` runs a short form. ARGS is a seed.
chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

# schemathesis on every operation, of which `make test` runs a short form. ARGS is a seed and a number of cases.
fuzz: setup
	$(BIN)/python -m tests.fuzz $(ARGS)

generate: setup
	$(BIN)/python proto/generate.py
	$(BIN)/python -m terret.gateway.contracts
	$(BIN)/python -m terret.reference

# Run it after changing the dependencies in pyproject.toml. ARGS=--upgrade moves every pin forward.
lock: setup
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --generate-hashes \
		--custom-compile-command "make lock" --quiet --output-file requirements.lock $(ARGS)

setup:
	@python="$(PYTHON)"; \
	[ -n "$$python" ] || { echo "Terret needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2; exit 1; }; \
	"$$python" scripts/setup_venv.py
