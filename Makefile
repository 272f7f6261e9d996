# Set-up takes PYTHON=python3.12, TORCH=cpu|cuda and TORCH_INDEX=URL: see docs/installing.md.
BIN := .venv/bin
PYTHON ?= $(if $(wildcard .venv/.started),$(BIN)/python,python3)
# From the command line only: other projects export TORCH with another meaning.
TORCH :=
READY := .venv/.ready$(TORCH:%=-%)
# Or glibc gives each freed tensor back to the system, and faults the next in page by page.
export GLIBC_TUNABLES ?= glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456

.PHONY: report test check lab setup lint pairs edition findings benchmark models

# ARGS goes to the command, as in: make report ARGS="metrics --profile smoke"
report: $(READY)
	$(BIN)/illposed run $(ARGS)

# Three workers for two cores, since many tests wait for a kernel or a browser.
test: $(READY) .venv/deepinv
	$(BIN)/pytest -n 3 --dist loadfile --nbval-lax --nbval-current-env $(ARGS)

# The tests that start no kernel, browser or training.
FAST := tests/io tests/report tests/pansharpening/indices tests/pansharpening/instrument \
	tests/pansharpening/methods/test_methods.py tests/recovery/test_linear.py \
	tests/recovery/test_scores.py tests/release/test_surface.py tests/test_atomic.py \
	tests/test_evidence.py tests/test_layout.py

check: lint
	$(BIN)/pytest -n 2 -q $(FAST)

lab: $(READY)
	$(BIN)/jupyter lab notebooks

setup: $(READY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pairs: $(READY)
	$(BIN)/python -m illposed.book.jupytext_sync

# ARGS may name chapters, or be --check.
edition: $(READY)
	$(BIN)/illposed edition $(ARGS)
	cp reports/edition/findings.md reports/findings.md

findings: $(READY)
	$(BIN)/illposed run --profile thorough
	cp reports/thorough/findings.md reports/findings.md

# ARGS may name parts of the files' paths, as in: make models ARGS=indian-pines
models: $(READY)
	$(BIN)/python models/make.py $(ARGS)

benchmark: $(READY)
	$(BIN)/python tests/benchmarks/speed.py

# Tests compare with deepinv. It lies apart, since its torchvision would replace or break torch.
.venv/deepinv: | $(READY)
	$(BIN)/python -m pip install -q --no-deps --target $@ deepinv==0.5.0 torchvision==0.28.0 einops==0.8.2 natsort==8.4.0

$(READY): pyproject.toml constraints.txt
	@command -v $(firstword $(PYTHON)) >/dev/null || { echo "$(PYTHON) was not found. Name Python 3.11 or newer, as in:  make setup PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) bootstrap.py $(TORCH:%=--torch %) $(TORCH_INDEX:%=--torch-index '%')
