import pytest

from terret.foundation.errors import TerretError
from terret.foundation.settings import check_settings, load_settings

PROVIDER = '[[providers]]\nname = "lab"\ndialect = "openai-chat"\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))

    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_settings()

    return load


def test_a_file_saved_on_windows_reads_the_same(load):
    text = f'{PROVIDER}[[providers.models]]\nid = "coder"\ninput_price = 0\n'

    assert load(text.replace("\n", "\r\n\r\n"), "utf-8-sig") == load(text)
    assert load(text).providers[0].locality == "cloud"
    with pytest.raises(TerretError, match="Save it as UTF-8"):
        load(text, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gateway]\nprot = 1", "gateway.prot: no such setting. Did you mean port?"),
        ("[Gateway]\nport = 1", "Gateway: no such setting. Did you mean gateway?"),
        ('[gateway]\nport = "many"', "gateway.port: Input should be a valid integer"),
        ("[gateway]\nport = 70000", "gateway.port: Input should be less than or equal to 65535"),
        ("[gateway", "not valid TOML"),
        ('[providers]\nname = "lab"', "providers: must be a list"),
        (PROVIDER.replace("http://", ""), "providers[0].base_url: must be a URL"),
        (PROVIDER.replace("openai-chat", "telnet"), "providers[0].dialect: Input should be"),
        (PROVIDER * 2, "providers[1].name: 'lab' is used twice"),
        (f'{PROVIDER}[[providers.models]]\nid = "a"\ncontxt = 1', "providers[0].models[0].contxt: no such setting"),
    ],
)
def test_a_wrong_setting_is_reported_with_its_key(load, text, message):
    with pytest.raises(TerretError) as raised:
        load(text)

    assert message in raised.value.message


def test_a_key_pasted_in_the_wrong_place_is_not_echoed(load):
    with pytest.raises(TerretError, match="api_key_env") as raised:
        load(f'{PROVIDER}api_key_env = "sk-123456"\napi_key = "sk-123456"')

    assert "123456" not in raised.value.message


@pytest.mark.parametrize("days", [0, -1, 0.5, True, "30d", "", 10**9])
def test_a_retention_that_is_not_a_number_of_days_is_refused(days):
    with pytest.raises(TerretError, match=r"retention\.sessions_days"):
        check_settings({"retention": {"sessions_days": days}})
