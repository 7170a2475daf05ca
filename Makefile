# The first interpreter that is Python 3.15 or later. Override it with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3.15 python3; do \
	$$python -c '$(IS_SUPPORTED)' 2>/dev/null && echo $$python && break; done)
IS_SUPPORTED := import sys; sys.exit(sys.version_info < (3, 15))
BIN := .venv/bin
# Lab tests mostly wait, so three at a time suit even two cores. Each lab takes up to 4 GiB.
WORKERS ?= 3
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder
SEEDS ?= $(SEED)
CHAOS = STOKER_CHAOS=all STOKER_CHAOS_SEEDS="$(SEEDS)" $(PYTEST) -v --durations=30 tests/e2e/chaos \
	tests/integration/controller/test_client_faults.py tests/integration/controller/test_interruptions.py tests/unit/test_fuzz.py
INSTALLED := .venv/installed

.PHONY: help install bytecode demo test test-hardware quick lint generate bench chaos soak deploy needs-root
.PHONY: test-long chaos-seeded chaos-unseeded hardware-archive cluster-archive
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-17s %s\n", $$1, $$2}' Makefile

install: $(INSTALLED) ## Prepare .venv, and nothing else

demo: needs-root install ## Run CUDA pods on a local cluster with simulated GPUs (needs root)
	$(BIN)/stoker-lab demo

test: bytecode ## Run the test suite; without root, those that need a kubelet are skipped
	$(PYTEST) $(ARGS)

quick: bytecode ## Run the fast tests, which need neither root nor a download
	$(PYTEST) -m 'not lab and not downloads and not slow' $(ARGS)

test-long: needs-root bytecode ## Run the tests that are too slow for `make test`, except the fault harness (needs root)
	STOKER_CHAOS=all $(PYTEST) -m long --ignore tests/e2e/chaos $(ARGS)

# Tests start thousands of Pythons. Where those may not write bytecode, each would recompile.
bytecode: install
	$(BIN)/python -m compileall -q operator deploy tools benchmarks tests

lint: install ## Run ruff, mypy, import-linter and the stale-file check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m tools.generate --check

generate: install ## Rewrite the CRDs, the protobuf modules, the generated pages and the plain manifests
	$(BIN)/python -m tools.generate
	$(BIN)/python -m tools.manifests

bench: needs-root install ## Measure the cost at scale (BENCH_JSON=FILE keeps that), at rest and of monitoring, and times to admit, to recover, to notice faults and to upgrade, in the lab (needs root)
	$(BIN)/python -m benchmarks.scale $(if $(BENCH_JSON),--json $(BENCH_JSON))
	$(BIN)/python -m benchmarks.idle
	$(BIN)/python -m benchmarks.monitoring
	$(BIN)/python -m benchmarks.guard
	$(BIN)/python -m benchmarks.recovery
	$(BIN)/python -m benchmarks.failover
	$(BIN)/python -m benchmarks.health
	$(BIN)/python -m benchmarks.upgrade
	$(BIN)/python -m benchmarks.admission
	$(BIN)/python -m benchmarks.allocate
	$(BIN)/python -m benchmarks.domain

test-hardware: install ## Check Stoker against this machine's GPUs, or simulated ones, and write hardware-test.json
	$(BIN)/stoker-lab test-hardware $(ARGS)

chaos: needs-root bytecode ## Run the whole fault harness (SEEDS="1 2 3" for other faults), and check that it catches planted bugs
	$(CHAOS) $(ARGS)

chaos-seeded: needs-root bytecode ## Run only the harness's tests that depend on SEEDS
	$(CHAOS) -m seeded $(ARGS)

chaos-unseeded: needs-root bytecode ## Run only its crash sweeps, infrastructure failures, planted bugs and fuzzing
	$(CHAOS) -m 'not seeded' $(ARGS)

soak: needs-root install ## Churn a lab for an hour, and look for growth in memory, descriptors and processes
	$(BIN)/python -m benchmarks.soak $(ARGS)

deploy: ## Build the image, import it into this node and install the chart
	deploy/install.sh $(ARGS)

hardware-archive: install ## Build an archive in dist/ that runs the hardware test with no network
	$(BIN)/stoker-lab hardware-archive dist

cluster-archive: needs-root install ## Build the parts in dist/ that add a lab to the hardware archive (needs root)
	$(BIN)/stoker-lab cluster-archive dist

needs-root:
	@[ "$$(uname)" = Linux ] || { echo "The lab needs Linux. Run it in a Linux VM." >&2; exit 1; }
	@[ "$$(id -u)" = 0 ] || { echo "The lab needs root. Run: sudo make $(MAKECMDGOALS)" >&2; exit 1; }

# The constraints are the image's pins, so the tests run on what ships.
$(INSTALLED): .python-version pyproject.toml deploy/image/requirements.txt
	@$(or $(PYTHON),false) -c '$(IS_SUPPORTED)' 2>/dev/null || { echo "Stoker needs Python 3.15." \
		"Get it with \`uv python install 3.15\` or from python.org, then run:" \
		"make PYTHON=/path/to/python3.15 $(MAKECMDGOALS)" >&2; exit 1; }
	@[ -x $(BIN)/pip ] && $(BIN)/python -c '$(IS_SUPPORTED)' || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --upgrade --constraint deploy/image/requirements.txt --editable '.[lab,dev]'
	@touch $@
