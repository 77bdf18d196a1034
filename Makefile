PYTHON ?= python3
BIN := .venv/bin
# The fused kernel needs a newer JAX than Python 3.11 gets, and CUDA's libraries take over 4 GB.
GPU_PYTHON ?= python3.12
GPU_BIN := .venv-gpu/bin

.PHONY: run test test-showcase lint benchmark benchmark-gpu check-gpu

run: .venv/.installed
	$(BIN)/python scripts/train.py algo=sane pole_length=2.0

test: .venv/.installed-test
	$(BIN)/python -m pytest -n 2 $(ARGS)

test-showcase: .venv/.installed-test
	$(BIN)/python -m pytest -n 2 -m showcase $(ARGS)

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-benchmarks
	$(BIN)/python benchmarks/main_job.py $(ARGS)

benchmark-gpu: .venv-gpu/.installed
	$(GPU_BIN)/python benchmarks/gpu.py $(ARGS)

check-gpu: .venv-gpu/.installed
	$(GPU_BIN)/python benchmarks/check_gpu.py $(ARGS)

.venv-gpu/.installed: pyproject.toml
	$(GPU_PYTHON) -m venv .venv-gpu
	$(GPU_BIN)/python -m pip install --quiet --editable '.[cuda,core-test,brax,evosax,gymnax]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
