#!/usr/bin/env bash
# Runs the numerical tests on a GPU, and times the jobs that have targets there, within 10 minutes.
# Install first: pip install -e '.[cuda,test]', and set JAXNET_DATA. Logs go to the folder given.
set -euo pipefail
cd "$(dirname "$0")/.."
logs=${1:-$(mktemp -d)}
mkdir -p "$logs"
export PYTHONPATH=$PWD XLA_PYTHON_CLIENT_PREALLOCATE=false
python -c 'import jax, sys; sys.exit(0 if jax.default_backend() == "gpu" else "JAX finds no GPU.")'

# In turn, so that the tests do not disturb the timings. Each part runs even if another fails.
status=0
timeout 280 python scripts/gpu_targets.py 2>&1 | tee "$logs/targets.log" || status=1
JAX_PLATFORMS=cpu timeout 30 python scripts/gpu_targets.py --only verdict 2>&1 |
    tee -a "$logs/targets.log" || status=1
timeout 270 python -m pytest -q -n 8 --ignore tests/test_cli.py --ignore tests/test_cuda_export.py 2>&1 |
    tee "$logs/tests.log" || status=1
echo "Logs are in $logs"
exit $status
