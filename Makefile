PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test test-deploy soak bench lint

demo: .venv/ready
	@$(BIN)/gpu-watchdog demo

test: .venv/ready
	$(BIN)/pytest -n 4 --dist loadgroup $(ARGS)

# Boots systemd, builds the image and tries the installs. Needs root and a few minutes.
test-deploy: .venv/ready
	$(BIN)/pytest tests/deploy $(ARGS)

# The long forms of the simulation (DAYS), on every core, and of the test that kills the daemon at random (KILLS, SEED).
soak: .venv/ready
	$(BIN)/python -m tests.simulation.soak $${DAYS:-10000}
	KILLS=$${KILLS:-200} $(BIN)/pytest -s tests/faults/test_kills.py

# Needs root, for a network namespace in which one sshd can answer on a thousand addresses.
bench: .venv/ready
	unshare -n -p -f --kill-child --mount-proc sh -c 'ip link set lo up && exec $(BIN)/python -m tests.bench.run $(ARGS)'

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict watchdog
	$(BIN)/lint-imports

.venv/ready: pyproject.toml requirements.txt requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	@echo "Installing pinned packages into .venv ..."
	@$(PYTHON) -m venv .venv
	@$(PIP) -r requirements-dev.txt
	@$(PIP) --no-deps --no-build-isolation -e .
	@touch $@
