import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

import tngraph as tg
from tests import device  # noqa: F401  (it registers the stand-in)
from tngraph.backends.host import cpu_kernels
from tngraph.runtime import recurring, routine
from tngraph.support.cache import Cache
from tngraph.support.threads import serial_blas

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Idle BLAS threads spin, which starves the other test processes."""
    import scipy.linalg  # noqa: F401

    with serial_blas:
        yield


@pytest.fixture(params=["numpy", "stand-in", "torch", "cupy"])
def backend(request):
    """Each back end that this machine has."""
    try:
        return tg.get_backend(request.param)
    except ImportError:
        pytest.skip(f"{request.param} is not installed, or has no device")


@pytest.fixture
def planned(monkeypatch):
    """Plan and compile even the smallest job, which a plain loop would otherwise finish."""
    monkeypatch.setattr(recurring, "_MOST_LOOPED", 0)
    for name in ("runtime.recurring", "graph.direct", "graph.einsum"):
        monkeypatch.setattr(sys.modules[f"tngraph.{name}"], "_known", Cache(10_000))


@pytest.fixture(params=["looped", "planned"])
def each_tier(request):
    if request.param == "planned":
        request.getfixturevalue("planned")


@pytest.fixture
def fused(monkeypatch, planned):
    """Run even the smallest job on the compiled kernels."""
    monkeypatch.setattr(routine, "_LONG_SECONDS", -1.0)
    yield
    cpu_kernels.cache_clear()


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return SHARED
