# Needs only Python and make: uv is installed into .tools, and the project into .venv.
UV := .tools/bin/uv
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: report test lint gallery lessons benchmark constraints

report: $(INSTALLED)
	$(BIN)/mle-vs-bayes report

lessons: $(INSTALLED)
	$(BIN)/mle-vs-bayes lessons

test: $(INSTALLED)
	$(BIN)/python -m compileall -q mle_vs_bayes models
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gallery: $(INSTALLED)
	$(BIN)/python reports/build_gallery.py

benchmark: $(INSTALLED)
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --group benchmarks
	$(BIN)/python -m compileall -q mle_vs_bayes models
	$(BIN)/python benchmarks/speed.py

# Pins the newest versions that work together.
constraints: $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --group benchmarks --universal \
		--python-version 3.12 --upgrade --no-header --no-annotate --output-file constraints.txt

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# Without compiled bytecode, importing PyMC takes several times as long.
$(INSTALLED): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.12" .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt \
		--editable ".[dask]" --group dev
	touch $@
