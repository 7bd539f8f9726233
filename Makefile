PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test test-deploy lint

demo: .venv/ready
	@$(BIN)/gpu-watchdog demo

test: .venv/ready
	$(BIN)/pytest -n 4 $(ARGS)

# Boots systemd, builds the image and tries the installs. Needs root and a few minutes.
test-deploy: .venv/ready
	$(BIN)/pytest tests/deploy $(ARGS)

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
