"""Which team's server a client is pointed at: by the variables, or else by what `terret login` stored."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.private import private_home, write_private

# As TERRET_URL, it means the stack on this machine, in spite of a login.
LOCAL = "local"


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(default="", repr=False)
    ca_file: str = ""
    allow_http: bool = False
    # Set where the token was made for this login, and so ends with it.
    token_id: str = ""


def login_path() -> Path:
    return paths.home() / "login.json"


def stored_login() -> Login | None:
    try:
        return Login(**json.loads(login_path().read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        # Going on with the local stack would do the work in the wrong place.
        message = f"{login_path()} is damaged. Run `terret logout`, and then `terret login URL` again."
        raise TerretError(Kind.INVALID, message) from None


def store_login(login: Login) -> None:
    private_home()
    write_private(login_path(), json.dumps(asdict(login)))


def team_url() -> str:
    """Empty where the local stack is meant."""
    if url := _variable("TERRET_URL"):
        return "" if url == LOCAL else url
    return login.url if (login := stored_login()) else ""


def login_for(url: str) -> Login:
    """A token goes only to the server that it was given for."""
    url, stored = normal_url(url), stored_login()
    login = stored if stored and stored.url == url else Login(url)
    if (chosen := team_url()) and normal_url(chosen) == url:
        login = replace(login, token=_variable("TERRET_TOKEN") or login.token)
    return replace(
        login,
        ca_file=_variable("TERRET_CA_FILE") or login.ca_file,
        allow_http=login.allow_http or _variable("TERRET_ALLOW_HTTP") == "1",
    )


def normal_url(url: str) -> str:
    """One spelling for each server."""
    try:
        parts = urlsplit(url.strip())
        usual = parts.port == {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        raise TerretError(Kind.INVALID, f"{url.rpartition('@')[2]} is not an http:// or https:// URL.") from None
    if not parts.hostname or "@" in parts.netloc or parts.query:
        raise TerretError(Kind.INVALID, "A server's URL has a host, and no user name, password or query.")
    place = parts.netloc.rpartition(":")[0] if usual else parts.netloc
    return f"{parts.scheme}://{place.lower()}{parts.path.rstrip('/')}"


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
