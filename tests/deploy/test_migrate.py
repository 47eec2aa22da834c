"""`terret migrate`, and the settings that a container gets from variables."""

import asyncpg
import pytest

from terret.cli.commands.migrate import migrate_all
from terret.foundation import wiring
from terret.foundation.errors import TerretError
from terret.foundation.settings import load_settings
from terret.foundation.settings.models import Provider


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_CONFIG", str(tmp_path / "elsewhere.toml"))
    return tmp_path / "elsewhere.toml"


async def test_wrong_settings_stop_an_upgrade_before_it_changes_anything(empty_database, settings_file, monkeypatch):
    monkeypatch.setenv(wiring.POSTGRES_URL, empty_database)
    settings_file.write_text("[budget]\ndayly_usd = 1.0")
    with pytest.raises(TerretError, match="Did you mean daily_usd"):
        await migrate_all()
    connection = await asyncpg.connect(empty_database)
    assert not await connection.fetchval("SELECT to_regnamespace('gateway')")

    settings_file.write_text("")
    await migrate_all()
    await connection.execute("INSERT INTO router.migrations VALUES (9999)")
    with pytest.raises(TerretError, match="A newer Terret wrote the router data"):
        await migrate_all()
    await connection.close()


def test_a_variable_replaces_a_setting_and_is_named_when_wrong(settings_file, monkeypatch):
    settings_file.write_text('[gateway]\npublic_url = "https://old.example.test"\nport = 1')
    monkeypatch.setenv("TERRET_PUBLIC_URL", "https://new.example.test")
    monkeypatch.setenv("TERRET_TRUSTED_PROXIES", "10.0.0.0/8, 10.1.1.1")
    gateway = load_settings().gateway
    assert (gateway.public_url, gateway.port, len(gateway.trusted_proxies)) == ("https://new.example.test", 1, 2)

    monkeypatch.setenv("TERRET_QDRANT_URL", "qdrant:6333")
    with pytest.raises(TerretError, match="from TERRET_QDRANT_URL"):
        load_settings()


@pytest.mark.parametrize(("host", "locality"), [("host.docker.internal", "local"), ("gpu.example.test", "cloud")])
def test_the_hosts_ollama_is_local(host, locality):
    given = {"name": "ollama", "preset": "ollama", "base_url": f"http://{host}:11434"}
    assert Provider.model_validate(given).locality == locality
