PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The real data that benchmarks read: see docs/development.md.
REFERENCE ?= $(or $(ADVSIEVE_REFERENCE_DATA),advsieve-work/data)
DATA_ROOT ?= advsieve-work/data
CHECKPOINT ?= $(REFERENCE)/weights/cifar10-resnet20.safetensors
IMAGENET ?= $(REFERENCE)/imagenet-500
GPU_RESULTS ?= advsieve-work/gpu-check.txt
BENCHMARKS ?= features steganalysis attacks detectors pipeline scan report startup interfaces training memory published

.PHONY: run test browser docs lint wheel bench gpu-check resilience ui install data

run: $(INSTALLED)
	@$(BIN)/advsieve run -m experiment=quickstart

ui: $(INSTALLED)
	@$(BIN)/advsieve ui

# Two workers of one thread each, as many tests spend their time starting processes.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# It needs Chromium: `chromium` on PATH, or the program that CHROMIUM names.
browser: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/jobs/in_browser.py

# A broken link or anchor is a warning. Only a fresh environment checks the pages that have not changed.
docs: $(INSTALLED)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
	OMP_NUM_THREADS=1 $(BIN)/python docs/check_tutorial.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: $(INSTALLED)
	PYTHON="$(CURDIR)/$(BIN)/python" .ci/wheel

bench: $(INSTALLED) .peers/installed $(DATA_ROOT)/cifar10/test.npz $(CHECKPOINT) $(IMAGENET)
	for name in $(BENCHMARKS); do \
	  PYTHONPATH=.peers $(BIN)/python -m benchmarks.$$name \
	    --data-root $(DATA_ROOT) --checkpoint $(CHECKPOINT) --imagenet $(IMAGENET) || exit 1; \
	done

# It fetches nothing once `make install` has run. It uses the reference data if that is at hand.
gpu-check: $(INSTALLED) $(if $(wildcard $(REFERENCE)/unpack.py),$(DATA_ROOT)/cifar10/test.npz)
	$(BIN)/python -m benchmarks.gpu_check --output $(GPU_RESULTS) \
	  --data-root $(DATA_ROOT) --checkpoint $(CHECKPOINT) --imagenet $(IMAGENET)

resilience: $(INSTALLED)
	$(BIN)/python -m benchmarks.resilience

data: $(INSTALLED)
	$(BIN)/advsieve fetch $(REFERENCE)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@echo "Installing advsieve into .venv. The first time, this takes a few minutes."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

.peers/installed: benchmarks/peers.txt | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps --upgrade --target .peers --requirement $<
	@touch $@

$(DATA_ROOT)/cifar10/test.npz: | $(INSTALLED)
ifneq ($(wildcard $(REFERENCE)/unpack.py),)
	$(BIN)/python $(REFERENCE)/unpack.py $(DATA_ROOT)
else
	$(BIN)/advsieve fetch $(DATA_ROOT) --only mnist --only cifar10
endif

$(REFERENCE)/weights/cifar10-resnet20.safetensors: | $(INSTALLED)
	$(BIN)/advsieve fetch $(REFERENCE) --only resnet20

$(REFERENCE)/imagenet-500: | $(INSTALLED)
	$(BIN)/advsieve fetch $(REFERENCE) --only photos
