import gc
import os
import shutil
import tempfile

import pytest

gc.set_threshold(100_000)  # As the commands do.

# Set before JAX loads, and inherited by subprocesses: one empty compile cache for the whole suite.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="iape-tests-")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    # These programs are tiny, and compiling them is most of the suite's time.
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    )
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def pytest_unconfigure():
    if "PYTEST_XDIST_WORKER" not in os.environ:
        shutil.rmtree(os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)


@pytest.fixture(scope="session")
def procgen():
    import iape

    try:
        iape.envs.make("procgen:coinrun")
    except iape.InputError as error:
        (pytest.fail if os.environ.get("IAPE_REQUIRE_PROCGEN") else pytest.skip)(str(error))
