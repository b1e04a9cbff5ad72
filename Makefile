# Resolved outside the checkout, where .python-version cannot redirect a version manager's python3.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
TEST_PYTHON_VERSION ?= $(shell cat .python-version)
TEST_ENV := .venv-$(TEST_PYTHON_VERSION)
UV := build/uv/bin/uv

.PHONY: demo test docs constraints

demo: .venv/installed
	.venv/bin/phaseline demo

test: $(TEST_ENV)/installed node_modules/.package-lock.json
	npm test
	$(TEST_ENV)/bin/ruff check .
	$(TEST_ENV)/bin/ruff format --check .
	$(TEST_ENV)/bin/lint-imports
	$(TEST_ENV)/bin/mypy
	$(TEST_ENV)/bin/pytest -q -n 2 --dist loadfile

docs: $(TEST_ENV)/installed
	$(TEST_ENV)/bin/python scripts/generate_reference.py

constraints: $(UV)
	build/uv/bin/python scripts/update_constraints.py

# An environment is rebuilt from nothing when the dependencies change, so no stale package hides a fault.
.venv/installed: pyproject.toml constraints.txt
	"$(PYTHON)" -m venv --clear .venv
	.venv/bin/python -m pip install -c constraints.txt -e .
	touch $@

# Without this version on PATH, uv finds it elsewhere or downloads it.
$(TEST_ENV)/installed: pyproject.toml constraints.txt
	python$(TEST_PYTHON_VERSION) -m venv --clear $(TEST_ENV) 2>/dev/null || { $(MAKE) $(UV) && \
		$(UV) venv --clear --seed --system-certs --no-project --python $(TEST_PYTHON_VERSION) $(TEST_ENV); }
	$(TEST_ENV)/bin/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci

$(UV):
	"$(PYTHON)" -m venv build/uv
	build/uv/bin/python -m pip install uv
