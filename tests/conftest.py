import gc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from threadpoolctl import threadpool_limits

import tngraph as tg
from tests import device  # noqa: F401  (it registers the stand-in)
from tngraph.support.blas_threads import serial_blas

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=1000, print_blob=True
)
settings.load_profile("quick")
gc.set_threshold(50_000)  # at the default, collections take a twentieth of the time
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Idle BLAS threads spin, which starves the other test processes."""
    import scipy.linalg  # noqa: F401

    with serial_blas:
        yield


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Or every full collection walks all the libraries and compiled kernels again."""
    gc.freeze()


@pytest.fixture(params=["numpy", "stand-in", "torch", "cupy"])
def backend(request):
    """Each back end that this machine has."""
    try:
        found = tg.get_backend(request.param)
    except ImportError:
        pytest.skip(f"{request.param} is not installed, or has no device")
    with threadpool_limits(1, "openmp"):  # PyTorch's idle threads spin too
        yield found


@pytest.fixture
def eager():
    with tg.tier("eager"):
        yield


@pytest.fixture
def fused():
    with tg.tier("fused"):
        yield


@pytest.fixture(params=["loop", "eager", "fused"])
def each_tier(request):
    with tg.tier(request.param):
        yield request.param


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return SHARED
