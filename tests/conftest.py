import gc
import logging
import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from support import require

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", "150")),
    suppress_health_check=[
        HealthCheck.too_slow,
        HealthCheck.function_scoped_fixture,
        HealthCheck.differing_executors,
    ],
)
settings.load_profile("seeded")


# Inductor would compile and run a program to try each instruction set that the processor has.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The collector would walk the millions of objects of torch and Paddle again and again.
gc.set_threshold(50_000)
# Paddle turns on the messages of every library, and torch's exporter has thousands.
logging.disable(logging.INFO)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("torchscript") and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(params=[torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def paddle():
    """Real Paddle. Under CI its absence is a failure."""
    paddle = require("paddle")
    assert paddle.__version__ == "3.3.1"
    # Paddle's crash handler allocates, so on a corrupt heap it can hang where it should die.
    paddle.disable_signal_handler()
    return paddle


@pytest.fixture
def no_vmap_loop():
    """Makes a missing batching rule an error. torch only warns, and out of a filter's reach."""
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)
