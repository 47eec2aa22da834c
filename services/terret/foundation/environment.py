"""Which of the user's variables reach shell commands. The CLI sends only these, and the runtime keeps only these."""

import re
from collections.abc import Collection, Mapping

# Each names a file or folder of certificates, which a command needs once it has the network.
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
)

# These say how the machine reaches package indexes.
NETWORK_SETTINGS = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY", *CERTIFICATES),
)
# These name no place, so they mean the same on any machine.
PERSONAL = (
    *("TZ", "CI", "LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)

ALLOWED = frozenset(
    [
        *("PATH", "HOME", "USER", "LOGNAME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"),
        *("VIRTUAL_ENV", "PYENV_ROOT", "PYENV_VERSION", "PYTHONPATH", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE"),
        *("CONDA_PREFIX", "CONDA_DEFAULT_ENV", "MAMBA_ROOT_PREFIX"),
        *("NVM_DIR", "NVM_BIN", "NODE_ENV", "NODE_PATH", "NODE_OPTIONS", "PNPM_HOME", "VOLTA_HOME"),
        *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUST_BACKTRACE"),
        *("GOROOT", "GOPATH", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN", "CGO_ENABLED"),
        *("JAVA_HOME", "MAVEN_HOME", "DOTNET_ROOT", "RBENV_ROOT", "RBENV_VERSION", "GEM_HOME", "GEM_PATH"),
        *("ASDF_DIR", "ASDF_DATA_DIR"),
        *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
        *PERSONAL,
        *NETWORK_SETTINGS,
    ]
)

# A proxy's or an index's address may hold a password, with or without a scheme before it.
_LOGIN = re.compile(r"://[^/\s]*@|^[^/\s:]+:[^/\s]*@")


def allowed_variables(environment: Mapping[str, str], extra: Collection[str] = ()) -> dict[str, str]:
    """`extra` is the user's `sandbox.variables` setting, whose variables pass whatever they hold."""
    return {
        name: value
        for name, value in environment.items()
        if (name in extra or (name in ALLOWED and not _LOGIN.search(value))) and _is_text(value)
    }


def _is_text(value: str) -> bool:
    """Bytes that are not UTF-8 cannot be sent, and NUL cannot be passed to a program."""
    return not re.search("[\0\ud800-\udfff]", value)
