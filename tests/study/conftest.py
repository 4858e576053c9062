import pytest

from jaxrl_tab.study.running import Runner


@pytest.fixture
def computed(monkeypatch):
    """The runs that this process computes, as `(config, mdp, seed)`."""
    runs, compute = [], Runner.compute

    def noting(self, chunk, *inputs):
        runs.extend((chunk.config, mdp, seed) for mdp in chunk.mdps for seed in chunk.seeds)
        return compute(self, chunk, *inputs)

    monkeypatch.setattr(Runner, "compute", noting)
    return runs
