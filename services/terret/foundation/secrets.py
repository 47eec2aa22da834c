"""Which files hold secrets, and which folders nothing may see."""

import os
import re
import time
from collections.abc import Collection, Iterable
from fnmatch import translate
from functools import lru_cache

from terret.foundation import paths
from terret.foundation.unicode_forms import normalized

_SETTLED_SECONDS = 3

# Patterns for a file's name, in any letter case.
SECRET_NAMES = (
    *(".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc", ".dev.vars"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
    *(".netrc", "_netrc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials", ".dockercfg"),
    *(".vault-token", ".s3cfg", ".boto", "kubeconfig", "*.kdbx", "*.tfstate", "*.tfstate.backup", "terraform.tfvars"),
    *("credentials", ".credentials", "credentials.json", ".credentials.json", "credentials.toml", "*credentials.csv"),
    *("credentials.yaml", "credentials.yml", "credentials.tfrc.json", "application_default_credentials.json"),
    *(".secrets", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "client_secret*.json"),
)
# These are secret only when they hold a key or a password: most .pem files are public certificates.
DOUBTFUL_NAMES = (
    *("*.pem", "*.asc", "*.p8", "*_key", "*-key", "*_rsa", "*_ed25519", "*key.json", "*service?account*.json"),
    *("*credentials*.json", "auth.json", "pip.conf", "npmrc", ".yarnrc", ".yarnrc.yml", ".condarc", "settings.xml"),
    *(".gitconfig", ".npmrc", ".pypirc"),
)
_HARMLESS_NAMES = ("*.pub", "go.env", "*.d.ts", "id_*.py")
TEMPLATE_WORDS = ("example", "sample", "template", "dist", "defaults")
_TEMPLATE = re.compile(rf"(^|[._-])({'|'.join(TEMPLATE_WORDS)})($|[._-])", re.IGNORECASE)
# All that is in a folder with one of these names is secret. In the user's home it is hidden outright.
SECRET_FOLDERS = frozenset([".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".password-store"])
# In the user's home, every other dot file and dot folder counts as secret.
_PLAIN_IN_HOME = frozenset([".git", ".gitignore", ".gitattributes", ".gitmodules", ".venv"])

_CREDENTIAL = re.compile(
    rb"PRIVATE KEY|https?://[^/\s@]+@|://[^/\s@:]+:[^/\s@]+@|authorization:|<password>"
    rb"|(token|password|secret|_auth|authident|api_?key|oauth)[\"']?\s*[=:]|_auth(token)? ",
    re.IGNORECASE,
)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.IGNORECASE)


_SECRET, _DOUBTFUL, _HARMLESS = _any_of(SECRET_NAMES), _any_of(DOUBTFUL_NAMES), _any_of(_HARMLESS_NAMES)
# Every name above holds one of these, where / marks its start.
_CLUES = (
    *("/.", "/_n", ".env", "/id_", "key", ".p8", ".p12", ".pem", ".pfx", ".ppk", ".jks", ".asc", ".kdbx", ".tf"),
    *("kubeconfig", "credential", "secret", "_rsa", "_ed25519", "account", "auth.", "pip.", "npmrc", "settings.xml"),
)


def patterns() -> dict[str, object]:
    """For the dashboard, which leaves the same files out of an upload."""
    return {
        "secret_names": SECRET_NAMES,
        "harmless_names": _HARMLESS_NAMES,
        "template": _TEMPLATE.pattern,
        "doubtful_names": DOUBTFUL_NAMES,
        "credential": _CREDENTIAL.pattern.decode(),
        "folders": sorted(SECRET_FOLDERS),
    }


def has_secret_name(name: str) -> bool:
    return bool(_SECRET.match(name)) and not _HARMLESS.match(name) and not _TEMPLATE.search(name)


def may_be_secret(name: str) -> bool:
    return has_secret_name(name) or bool(_DOUBTFUL.match(name))


def worth_checking(names: Collection[str]) -> list[str]:
    """Rules out most of a folder's names at once, far faster than matching each."""
    joined = f"/{'/'.join(names)}".lower()
    clues = [clue for clue in _CLUES if clue in joined]
    return list({name for clue in clues for name in names if clue in f"/{name.lower()}"})


def doubtful_names(folder: str) -> list[str]:
    """Those in it that are worth checking. It is listed again only when it has changed."""
    status = os.stat(folder)
    # File systems keep coarse times, so a second change just after the first may leave no mark.
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return worth_checking(os.listdir(folder))
    return _listed(folder, status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _listed(folder: str, *_stamp: int) -> list[str]:
    return worth_checking(os.listdir(folder))


def holds_credential(data: bytes) -> bool:
    return bool(_CREDENTIAL.search(data))


def peek(path: str, size: int = 1 << 20) -> bytes:
    """The start of a regular file, or nothing if there is none to read."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(size) or b""
    except OSError:
        return b""


def is_secret_file(path: str) -> bool:
    """Judges by the file's own name and content, wherever it is."""
    name = os.path.basename(path)
    return may_be_secret(name) and (has_secret_name(name) or holds_credential(peek(path)))


def in_secret_folder(path: str) -> bool:
    return not SECRET_FOLDERS.isdisjoint(path.lower().split("/"))


def is_private_in_home(name: str) -> bool:
    return name == "Library" or (name.startswith(".") and name not in _PLAIN_IN_HOME)


def terret_folders() -> list[str]:
    return [os.path.realpath(paths.home()), os.path.realpath(paths.cache()), str(paths.workspace_root())]


def folded(path: str) -> str:
    """For rules that restrict. Some file systems ignore letter case, and macOS keeps é as e and an accent."""
    return normalized("NFC", path.lower())


def within(path: str, folder: str) -> bool:
    """Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)
