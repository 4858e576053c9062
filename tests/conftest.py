import fnmatch
import gc
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxrl_tab.engine import plans

# `.ci/run` optimises the code of these, since they test how it rounds or spend their time in it.
CORE = {"engine", "ops", "running", "solving"}
LONG_RUNS = {
    "README.md",
    "sweeps.md",
    "3_api_to_cpi",
    "test_accelerator",
    "test_actor_critic",
    "test_estimators",
    "test_gradient",
    "test_learner_figures",
    "test_learner_means",
    "test_regret",
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """`@pytest.mark.slow_except(*patterns)` marks as slow the cases whose ids match none."""
    made = yield
    cases = [x for x in made if isinstance(x, pytest.Function)] if isinstance(made, list) else []
    if cases and (mark := cases[0].get_closest_marker("slow_except")):
        ids = [case.callspec.id for case in cases]
        quick = [fnmatch.filter(ids, pattern) for pattern in mark.args]
        assert all(quick), f"each of {mark.args} must match one of {ids}"
        for case in cases:
            if not any(case.callspec.id in matches for matches in quick):
                case.add_marker("slow")
    return made


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        is_long = item.get_closest_marker("slow") and any(x in item.nodeid for x in LONG_RUNS)
        if folder in CORE or is_long:
            item.add_marker("optimised")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """Compiled code holds memory maps, of which Linux allows a process about 65,000."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        plans.forget()
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True, scope="session")
def cache_folder(tmp_path_factory):
    """The commands that tests start keep their compiled code out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
