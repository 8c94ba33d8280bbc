PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint bench wheel-check

demo: .venv/.run
	$(BIN)/keyreel demo -o keyreel-demo

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2 -m slow $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One group, or one benchmark in it: make bench GROUPS=speed ARGS=night
GROUPS ?= speed matrices archive questions quality outdoors vision
bench: .venv/.test
	for group in $(GROUPS); do $(BIN)/python benchmarks/$$group.py $(ARGS) || exit; done

# Install a built wheel outside the checkout, and use it there.
wheel-check: .venv/.run
	set -e; root=$$PWD; away=$$(mktemp -d); trap 'rm -rf "$$away" "$$root/build"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$away" .; cd "$$away"; \
	$(PYTHON) -m venv env; env/bin/pip install --quiet --constraint "$$root/constraints.txt" keyreel-*.whl; \
	env/bin/keyreel demo -o demo; env/bin/keyreel summarize demo/archive -o summary

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable . && $(BIN)/python -m compileall -q pipeline && touch $@

.venv/.test: .venv/.run
	$(PIP) --editable '.[s3,notify,test]' && touch $@

.venv/.lint: .venv/.run
	$(PIP) --editable '.[lint]' && touch $@

.venv/.vision: .venv/.run
	$(PIP) --editable '.[vision]' && touch $@
