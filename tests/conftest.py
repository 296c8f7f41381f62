import gc
import json
import os
import tempfile
from pathlib import Path

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # by default, collections take a tenth of the time

SLOW_FILES = [
    "cli",
    "notebooks",
    "cuda_export",
    "simulation",
    "study_store",
    "step_regression",
    "docs",
    "gradients",
    "trajectory_networks",
    "trajectory_fit",
    "reconstruct",
    "experiments",
]
COMPUTING_FILES = ["docs", "trajectory_networks", "trajectory_fit", "paper", "study_store"]


def pytest_configure(config):
    """Subprocesses share what they compile. In the workers, storing it costs more than it saves."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    jax.config.update("jax_enable_compilation_cache", False)


def pytest_collection_modifyitems(items):
    """The slow files go first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW_FILES)


@pytest.fixture
def key():
    return jax.random.key(7)


@pytest.fixture
def float32():
    """JAX as users get it by default."""
    with jax.enable_x64(False):
        yield


@pytest.fixture
def public_data():
    if not os.environ.get("JAXNET_DATA"):
        pytest.skip("JAXNET_DATA is not set: see docs/reference/public-data.md")
    return Path(os.environ["JAXNET_DATA"])


@pytest.fixture(autouse=True, scope="module")
def quick_compilation(request):
    """Most files compile for far longer than they compute."""
    computes = request.path.stem.removeprefix("test_") in COMPUTING_FILES
    jax.config.update("jax_disable_most_optimizations", not computes)


@pytest.fixture
def quickly_compiled():
    """For a test among the COMPUTING_FILES that compiles a program for one brief run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True, scope="module")
def release_compiled_programs():
    # Each takes hundreds of memory maps, and Linux allows a process 65,530.
    yield
    jax.clear_caches()
    gc.collect()


@pytest.fixture
def nca_cases(public_data):
    return json.loads((public_data / "nca_cases.json").read_text("utf-8"))
