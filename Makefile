PYTHON ?= python3
VENV ?= .venv
LOGS ?= build/gpu-check
# The cards to build for if there is no GPU. Empty means all of torch's, as in a user's build.
export CUDA_TARGETS ?= sm_90
export CMAKE_ARGS := $(if $(CUDA_TARGETS),"-DTORCH_CUDA_TARGETS=$(CUDA_TARGETS)") $(CMAKE_ARGS)
# The binary wheel has a library for each of these minor versions.
export TORCH_VERSIONS ?= 2.11.0 2.12.1 2.13.0 2.14.1 2.15.0 2.16.0
# test-wheels also tries it on these. The oldest torch that the package takes has no library.
export OTHER_TORCH_VERSIONS ?= 2.7.0
# With OFF, clang-tidy parses each file on its own, which takes much longer.
UNITY ?= ON
CONDA ?= micromamba
TOOLCHAIN := build/toolchain
BIN := $(abspath $(VENV))/bin
# setup.py builds here. It is known only once torch is installed.
BUILD = build/torch-$(shell $(BIN)/python -c "import torch; print(torch.__version__)")
TORCH = $(shell $(BIN)/python -c "import torch; print(torch.__path__[0])")
# Idle OpenMP threads must sleep, or each worker's would spin on the other's core.
PYTEST = OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -q --numprocesses 2 --dist worksteal
CXX_FILES := $(shell find autograd benchmarks examples kernels ops tests \
	-name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' 2>/dev/null)

.PHONY: demo build wheels test test-python test-packaging test-wheels test-torch
.PHONY: lint lint-python lint-cpp format bench bench-cpp gpu-check clean

demo: build
	$(BIN)/python examples/demo.py

$(VENV)/installed: requirements-dev.txt requirements-models.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile -r $<
	$(BIN)/pip install --quiet --no-compile --no-deps -r requirements-models.txt
	@# pip would use one core. Some packages hold files that are not meant to compile.
	$(BIN)/python -m compileall -qq -j 0 $(VENV)/lib || true
	touch $@

$(VENV)/linked: $(VENV)/installed pyproject.toml setup.py
	$(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@

build: $(VENV)/linked
	$(BIN)/python setup.py --quiet build_ext --inplace

# A compiler for glibc 2.28, and the newest libstdc++ that manylinux_2_28 may rely on.
$(TOOLCHAIN)/installed:
	$(if $(shell command -v $(CONDA)),,$(error make wheels takes its compiler from conda-forge. \
		Install micromamba as mamba's documentation describes, or pass CONDA=conda))
	$(CONDA) create --quiet --yes --prefix $(abspath $(TOOLCHAIN))/gcc --channel conda-forge \
		gxx_impl_linux-64=12 sysroot_linux-64=2.28 actionlint
	$(CONDA) create --quiet --yes --prefix $(abspath $(TOOLCHAIN))/runtime --channel conda-forge \
		libstdcxx-ng=7
	touch $@

wheels: $(TOOLCHAIN)/installed $(VENV)/installed
	$(BIN)/python tools/build_wheels.py $(TOOLCHAIN) $(TORCH_VERSIONS)

test: build
	$(BIN)/cmake $(BUILD) -DTORCH_PADDLE_BUILD_TESTS=ON
	$(BIN)/cmake --build $(BUILD)
	$(BIN)/ctest --test-dir $(BUILD) --output-on-failure --parallel 2 --progress
	$(MAKE) test-python

# It builds the package again, as a user's pip would.
test-packaging: build
	$(BIN)/pytest -q -m packaging tests/deployment/test_packaging.py

# It needs no build in the checkout, and so takes the package from the current folder.
test-wheels: wheels
	$(TOOLCHAIN)/gcc/bin/actionlint
	$(PYTEST) -raP -o pythonpath="tests ." tests/deployment/test_wheels.py

# The Python tests on another torch, in a copy of the checkout: make test-torch VERSION=2.11.0
test-torch: OTHER = build/with-torch-$(VERSION)
test-torch:
	$(if $(VERSION),,$(error name a version, as in make test-torch VERSION=2.11.0))
	mkdir -p $(OTHER)
	git ls-files -z -co --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C $(OTHER)
	sed -i -e 's/^torch==.*/torch==$(VERSION)/' -e 's/^torchvision==.*/torchvision/' \
		$(OTHER)/requirements-dev.txt
	$(MAKE) -C $(OTHER) test-python VENV=.venv

# The CPU kernels, their tests and the golden samples, compiled for Arm and run in QEMU.
.PHONY: test-arm
test-arm: $(VENV)/installed
	PATH=$(BIN):$$PATH cmake -S tests/arm -B build/arm -GNinja -Wno-deprecated --toolchain toolchain.cmake
	$(BIN)/cmake --build build/arm
	$(BIN)/ctest --test-dir build/arm --output-on-failure --parallel 2 --progress

test-python: build
	$(PYTEST) -m "not packaging and not wheels"

lint: lint-python lint-cpp

lint-python: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lint-cpp: $(VENV)/installed
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	PATH=$(BIN):$$PATH cmake -S . -B build/lint -GNinja -DTORCH_PADDLE_UNITY_BUILD=$(UNITY) \
		-DCMAKE_PREFIX_PATH=$(TORCH) \
		-DTORCH_PADDLE_BUILD_TESTS=ON -DTORCH_PADDLE_BUILD_BENCHMARKS=ON
	PATH=$(BIN):$$PATH python tools/run_clang_tidy.py build/lint -quiet -hide-progress \
		-extra-arg=-Qunused-arguments -extra-arg=-idirafter$(shell $(CXX) -print-file-name=include) '^(?!.*/_deps/)'
	$(BIN)/clang-tidy --quiet examples/libtorch/*.cpp -- -std=c++20 \
		-isystem ops/include -isystem $(TORCH)/include
	$(BIN)/clang-tidy --quiet tests/arm/*.cpp -- -std=c++20 -I. \
		-DTORCH_PADDLE_ISA=kBaseline -DTORCH_PADDLE_VECTOR_BYTES=16

format: $(VENV)/installed
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_FILES)

bench: build
	$(BIN)/pip install --quiet --no-deps -r requirements-benchmarks.txt
	$(BIN)/python benchmarks/run.py --write

bench-cpp: build
	$(BIN)/cmake $(BUILD) -DTORCH_PADDLE_BUILD_BENCHMARKS=ON
	$(BIN)/cmake --build $(BUILD) --target operator_benchmark
	$(BUILD)/benchmarks/operator_benchmark

# Uses $(PYTHON) and the torch that it has, and installs nothing. LIMIT is in seconds, for all.
gpu-check:
	$(PYTHON) tests/gpu_check.py --logs $(LOGS) $(if $(LIMIT),--seconds $(LIMIT)) $(STAGES)

clean:
	rm -rf build dist torch_paddle/include torch_paddle/lib
