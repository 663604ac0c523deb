# `make demo` and `make test` each do all the set-up on a fresh machine. Choose a Python with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
DEVICE ?= cuda
MARKS ?= not slow
BIN := $(VENV)/bin
SAMPLE := framework/selfrag/domain/templates/sample/documents
PINS := pyproject.toml constraints.txt
# The tools install uncompiled, which is much quicker, so Python must keep what it compiles on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint resolve test test-all test-gpu
.NOTPARALLEL:

install: $(VENV)/.installed

# The sample handbook's documents alone, as a user's folder would be, with fewer questions than the defaults.
demo: $(VENV)/.installed
	mkdir -p runs
	cd runs && { test -d domains/workshop || $(abspath $(BIN))/selfrag new workshop --docs ../$(SAMPLE); }
	$(BIN)/selfrag run runs/domains/workshop --out runs/demo --profile laptop \
		--set questions.synthetic_count=120 --set eval.setup_questions=10
	printf '%s\n' "Can I cut PVC on the laser cutter?" "How do I cancel my membership?" "Is there a pottery kiln?" \
		> runs/questions.txt
	$(BIN)/selfrag ask runs/demo --questions runs/questions.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for plugin in domains/*/plugin.py; do $(BIN)/mypy $$plugin || exit 1; done
	$(BIN)/lint-imports

# Every extra, on each supported platform and Python. It reads the packages' metadata, and installs nothing.
resolve: $(VENV)/.installed-dev
	$(BIN)/python scripts/check_resolution.py

# Tiny random models, with no download. `make test` runs the same tests on the CPU.
test-gpu: $(VENV)/.installed-dev
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || { \
		echo "error: torch finds no CUDA card. If there is one, $(VENV) may hold its CPU build: remove it, and repeat with TORCH=default." >&2; exit 1; }
	SELFRAG_TEST_DEVICE=$(DEVICE) HF_HUB_OFFLINE=1 $(BIN)/pytest tests/models/test_contract.py tests/models/test_cuda_paths.py

# The servers install beside the packages, and one that fails is tried again below. The extras resolve beside the linters.
test:
	@for name in opensearch postgresql llama; do scripts/install-server.sh $$name; done >/dev/null 2>&1 & \
	scripts/install-browser.sh >/dev/null 2>&1 & \
	$(MAKE) --no-print-directory $(VENV)/.installed-dev || { wait; exit 1; }; \
	$(MAKE) --no-print-directory resolve & resolving=$$!; \
	$(MAKE) --no-print-directory lint; status=$$?; wait $$resolving || status=1; wait; exit $$status
	@lacking() { \
		if [ "$$CI" = true ]; then echo "error: $$1 could not be installed, and CI must test against it." >&2; exit 1; fi; \
		echo "warning: $$1 could not be installed, so the tests that need it are skipped." >&2; \
	}; \
	search=$$(scripts/install-server.sh opensearch) || lacking OpenSearch; \
	database=$$(scripts/install-server.sh postgresql) || lacking PostgreSQL; \
	engine=$$(scripts/install-server.sh llama) || lacking llama.cpp; \
	browser=$$(scripts/install-browser.sh) || lacking Chromium; \
	set -x; SELFRAG_TEST_OPENSEARCH="$$search" SELFRAG_TEST_POSTGRESQL="$$database" SELFRAG_TEST_LLAMA="$$engine" \
		SELFRAG_TEST_CHROMIUM="$$browser" OMP_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS) --dist worksteal -m "$(MARKS)"

# With the tests that train pretrained models, or start many processes.
test-all:
	@$(MAKE) --no-print-directory test MARKS=

# pip comes last in a new environment, so one that was left half made is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || { \
		echo "error: selfrag needs Python 3.11 to 3.14, and $(PYTHON) is another or missing. Name another: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(PINS) | $(BIN)/pip
	scripts/install-torch.sh $(BIN)/python
	$(BIN)/pip install -c constraints.txt -e .
	@touch $@

$(VENV)/.installed-dev: $(PINS) | $(BIN)/pip
	scripts/install-torch.sh $(BIN)/python --no-compile
	$(BIN)/pip install --no-compile -c constraints.txt -e ".[dev]"
	@touch $@ $(VENV)/.installed
