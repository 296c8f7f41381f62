#!/usr/bin/env bash
# Runs the numerical tests and the timings on a GPU, within 10 minutes.
# Install first: pip install -e '.[cuda,test,benchmark]'. Logs go to the folder given, if any.
set -euo pipefail
cd "$(dirname "$0")/.."
logs=${1:-$(mktemp -d)}
mkdir -p "$logs"
export PYTHONPATH=$PWD XLA_PYTHON_CLIENT_PREALLOCATE=false
python -c 'import jax, sys; sys.exit(0 if jax.default_backend() == "gpu" else "JAX finds no GPU.")'

# In turn, so that the tests do not disturb the timings. Each part runs even if another fails.
status=0
timeout 280 python -m pytest -q -n 8 --ignore tests/test_cli.py 2>&1 |
    tee "$logs/tests.log" || status=1
timeout 290 python scripts/benchmark.py --all-cores --seeds 5 --only study_cost step_speed fit_speed solver simulation batches fits 2>&1 |
    tee "$logs/benchmark.log" || status=1
echo "Logs are in $logs"
exit $status
