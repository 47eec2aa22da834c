import pytest

from tests.launcher.support import no_network


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TERRET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def proxy(monkeypatch):
    """No test here sees the developer's keys or Ollama, or leaves the machine."""
    with no_network() as proxy:
        for name, value in proxy.env.items():
            monkeypatch.setenv(name, value)
        yield proxy
