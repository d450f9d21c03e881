#!/usr/bin/env bash
# Everything that needs a GPU. Later steps run even if a test fails, so that one run shows it all.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD:$PWD/tests${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

"$python" -c "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
"$python" setup.py --quiet build_ext --inplace

failed=()
step() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

step tests "$python" -m pytest -q --tb=short -m cuda tests
step binary "$python" -m pytest -q --tb=short tests/deployment/test_binary.py
step benchmarks "$python" benchmarks/run.py --device cuda
for tool in memcheck racecheck synccheck; do
  # Without the caching allocator, each tensor ends where its allocation does.
  step "$tool" env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" \
    --error-exitcode 1 --kernel-name kns=torch_paddle "$python" tests/support/launch_every_kernel.py
done

if ((${#failed[@]})); then
  echo "gpu-check failed: ${failed[*]}"
  exit 1
fi
echo "gpu-check passed"
