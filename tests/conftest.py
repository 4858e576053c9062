import gc
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxrl_tab.engine.jobs import cached_job

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """Compiled code holds memory maps, of which Linux allows a process about 65,000."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        cached_job.cache_clear()
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True, scope="session")
def cache_folder(tmp_path_factory):
    """The commands that tests start keep their compiled code out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
