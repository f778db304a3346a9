PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# CuPy, in the build that matches the NVIDIA driver, where there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\(1[23]\).*/cuda\1/p')

# The software Vulkan driver that .ci/vulkan installs, where it has.
LAVAPIPE := $(wildcard .venv-vulkan/share/vulkan/icd.d/*.json)
ifneq ($(LAVAPIPE),)
export VK_ICD_FILENAMES ?= $(CURDIR)/$(LAVAPIPE)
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

# Uses .venv if there is one. A bare checkout needs only pytest, NumPy and the frameworks.
test-gpu:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m pytest tests/gpu --confcutdir=tests/gpu -m gpu $(ARGS)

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
	@$(PIP) --editable ".$(if $(CUDA),[$(CUDA)])" >&2
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	@$(PIP) --editable ".[dev,jax,models,onnx,vulkan]" >&2
	@touch $@

-include cluster/cluster.mk
