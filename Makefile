PYTHON ?= python3
BIN := .venv/bin
LAYERS := configs flows report schemas sources transforms warehouse

.PHONY: install demo test lint pins

# Editors, mypy and import-linter cannot follow setuptools' folder mapping, so they read a tree of links.
install: .venv/installed
	@rm -rf .types && mkdir -p .types/oddsaudit
	@ln -s $(addprefix $(CURDIR)/,$(filter-out %__pycache__,$(wildcard app/*)) $(LAYERS)) .types/oddsaudit/
	@$(BIN)/python -m compileall -q app $(LAYERS)

.venv/installed: pyproject.toml requirements.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

demo: install
	$(BIN)/oddsaudit demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint warehouse/sql
	PYTHONPATH=.types $(BIN)/lint-imports --no-cache

pins:
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.txt
