PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/core
	$(BIN)/gecobench run

# The tests start dozens of interpreters, which might otherwise each compile the package.
test: .venv/extras .venv/parser
	$(BIN)/python -m compileall -q gecobench
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[audits,build,cluster,datasets,dev]'
	touch $@ .venv/core

# pip cannot install spaCy's model by name, so take it from conda-forge or from spaCy itself.
.venv/parser: | .venv/extras
	$(BIN)/python -c 'import en_core_web_sm' 2>/dev/null \
	|| { micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/.venv/conda" \
	       --channel conda-forge spacy-model-en_core_web_sm=3.8.0 \
	     && find .venv/conda -type d -name 'en_core_web_sm*' -prune \
	          -exec cp -R {} .venv/lib/python3*/site-packages ';' \
	     && $(BIN)/python -c 'import en_core_web_sm'; } \
	|| $(BIN)/python -m spacy download en_core_web_sm
	touch $@
