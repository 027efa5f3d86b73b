# Needs only Python and make: uv is installed into .tools, and the project into .venv.
UV := .tools/bin/uv
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The test files of each layer that cover the most in the least time: a minute on two cores in all.
QUICK := tests/test_layout.py tests/test_cli.py tests/numerics
QUICK += $(patsubst %,tests/inputs/test_%.py,design expressions groups guesses model_files tables)
QUICK += $(patsubst %,tests/models/test_%.py,estimates mixed modelling models)
QUICK += $(patsubst %,tests/fit/test_%.py,attempts fit_checks point_masses routes surgery sweep tapes validation)
QUICK += $(patsubst %,tests/evidence/test_%.py,p_values)
QUICK += $(patsubst %,tests/render/test_%.py,figures hierarchy misfit numbers storage terminal verdict)
QUICK += $(patsubst %,tests/studies/test_%.py,checkpoint command)
QUICK += $(patsubst %,tests/lessons/test_%.py,exercises prose)

.PHONY: report test test-quick lint docs gallery lessons benchmark constraints

report: $(INSTALLED)
	$(BIN)/mle-vs-bayes report

lessons: $(INSTALLED)
	$(BIN)/mle-vs-bayes lessons

test: $(INSTALLED)
	$(BIN)/python -m compileall -q mle_vs_bayes models
	$(PYTEST)

test-quick: $(INSTALLED)
	$(BIN)/python -m compileall -q mle_vs_bayes models
	$(PYTEST) $(QUICK)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(INSTALLED)
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --group docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/manual
	@echo "Start here: build/manual/index.html"

gallery: $(INSTALLED)
	$(BIN)/python reports/build_gallery.py

benchmark: $(INSTALLED)
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --group benchmarks
	$(BIN)/python -m compileall -q mle_vs_bayes models
	$(BIN)/python benchmarks/speed.py

# Pins the newest versions that work together.
constraints: $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --group benchmarks --group docs \
		--universal --python-version 3.12 --upgrade --no-header --no-annotate --output-file constraints.txt

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# Without compiled bytecode, importing PyMC takes several times as long.
$(INSTALLED): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.12" .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt \
		--editable ".[dask]" --group dev
	touch $@
