PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The major version of CUDA that suits an NVIDIA driver and its cards, and the index of its torch if that is not PyPI.
GPU_BUILD = $(eval GPU_BUILD := $$(shell $(PYTHON) -I src/bitsweep/core/nvidia.py))$(GPU_BUILD)
CUDA = $(word 1,$(GPU_BUILD))
TORCH_INDEX = $(word 2,$(GPU_BUILD))

# The software Vulkan driver that .ci/vulkan installs, where it has.
LAVAPIPE := $(wildcard .venv-vulkan/share/vulkan/icd.d/*.json)
ifneq ($(LAVAPIPE),)
export VK_ICD_FILENAMES ?= $(CURDIR)/$(LAVAPIPE)
endif

# make would take an interpolation for a variable of its own, and drop it in silence.
INTERPOLATIONS := now: hydra oc. python_version params. variant. _ out}
ifneq ($(strip $(foreach start,$(INTERPOLATIONS),$(findstring $${$(start),$(subst $$$$,,$(value ARGS))))),)
$(error make would remove the $${...} in ARGS. Put it in a sweep file, or call $(BIN)/bitsweep run yourself)
endif

.PHONY: sweep ui install test test-slow test-gpu lint bench
.DEFAULT_GOAL := sweep

sweep: $(VENV)/.installed
	@$(BIN)/bitsweep run $(if $(SWEEP),"$(SWEEP)") $(ARGS)

ui: $(VENV)/.installed
	@$(BIN)/bitsweep ui $(ARGS)

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not gpu and not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

# With no .venv, a Python that has pytest, NumPy and torch will do, and nothing is installed.
test-gpu:
	@if [ ! -e $(VENV)/.installed ] && $(PYTHON) -c "import numpy, pytest, torch" 2>/dev/null; then python="$(PYTHON)"; \
	else $(MAKE) --no-print-directory install && $(PIP) pytest pytest-xdist >&2 && python=$(BIN)/python || exit; fi; \
	$$python -c "import xdist" 2>/dev/null && together="--numprocesses 4"; \
	$$python -m pytest tests/gpu --confcutdir=tests/gpu -m gpu $$together --results gpu-results.json $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	@$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a few minutes." >&2
	@$(if $(TORCH_INDEX),$(PIP) --index-url $(TORCH_INDEX) torch >&2)
	@$(PIP) --editable ".$(if $(CUDA),[cuda$(CUDA)])" >&2
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	@$(PIP) --editable ".[dev,invariant,jax,models,onnx,vulkan]" >&2
	@touch $@

-include cluster/cluster.mk
