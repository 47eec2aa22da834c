"""How a provider is reached: its addresses, headers, proxy and certificates.

A base URL may lack its version, such as /v1: both forms are tried, and the one that answers is kept. A cloud provider
is reached through HTTPS_PROXY, HTTP_PROXY or ALL_PROXY unless NO_PROXY names it, and a local or loopback one never is.
Only HTTP and HTTPS proxies are supported.
"""

import os
import re
import ssl
import urllib.request
from functools import lru_cache

from yarl import URL

from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import find_key
from terret.foundation.presets import is_loopback
from terret.foundation.settings.models import Provider

HEADER_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_VERSION = re.compile(r"/v[0-9]+((alpha|beta)[0-9]*)?$")
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def api_roots(provider: Provider) -> list[str]:
    """The paths under which the API may be, likeliest first. Vendors differ on whether a base URL has the version."""
    path = URL(provider.base_url).raw_path.rstrip("/")
    if provider.dialect == "ollama":
        return [path.removesuffix("/v1").removesuffix("/api")]
    if _VERSION.search(path):
        return [path]
    versioned = path + ("/v1beta" if provider.dialect == "gemini" else "/v1")
    return [path, versioned] if path and provider.dialect.startswith("openai") else [versioned, path]


def address(base: URL, target: str) -> URL:
    """`target` is an encoded path, and its query is added to the base's own."""
    path, _, query = target.partition("?")
    return base.with_path(path, encoded=True, keep_query=True).extend_query(query or None)


def request_headers(provider: Provider, key: str) -> dict[str, str]:
    """By lowercase name. The provider's own `headers` replace the dialect's."""
    headers = {}
    if provider.dialect == "anthropic" or provider.preset == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
    for name in _key_headers(provider) if key else ():
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    return headers | {name.lower(): HEADER_VARIABLE.sub(_variable, value) for name, value in provider.headers.items()}


def _key_headers(provider: Provider) -> tuple[str, ...]:
    match provider.dialect, provider.preset:
        case "gemini", _:
            return ("x-goog-api-key",)
        case "anthropic", None | "anthropic" | "azure":
            return ("x-api-key",)
        case ("anthropic", _) | (_, "anthropic"):
            # One vendor in the other's dialect reads one header or the other, by route.
            return "x-api-key", "authorization"
        case _, "azure":
            return ("api-key",)
    return ("authorization",)


def _variable(match: re.Match[str]) -> str:
    if not (value := find_key(match[1])):
        raise TerretError(Kind.INVALID, f"{match[1]}, which one of its headers names, is not set")
    if not (value.isascii() and value.isprintable()):
        raise TerretError(Kind.INVALID, f"{match[1]} holds characters that no header can carry")
    return value


def proxy_for(provider: Provider) -> str | None:
    """Decided once: aiohttp's own `trust_env` costs each request two trips to a thread."""
    if provider.proxy is not None:
        return provider.proxy or None
    # A proxy that was set for the internet must not see what is meant to stay on the user's own machines.
    return None if provider.locality == "local" else proxy_from_variables(URL(provider.base_url))


def proxy_from_variables(url: URL) -> str | None:
    host = url.host or ""
    if is_loopback(host) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def trusted_certificates(provider: Provider) -> ssl.SSLContext | bool:
    """As aiohttp takes it: True is the system's alone."""
    if not (provider.base_url.lower().startswith("https") or (provider.proxy or "").startswith("https")):
        return True
    return certificates(provider.ca_file)


def certificates(ca_file: str | None) -> ssl.SSLContext | bool:
    files = [path for name in _CA_VARIABLES if os.path.isfile(path := os.environ.get(name, ""))]
    files += [ca_file] if ca_file else []
    return _context(tuple(dict.fromkeys(files))) if files else True


@lru_cache(maxsize=32)
def _context(files: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in files:
        try:
            context.load_verify_locations(path)
        except OSError as error:
            cause = (
                "holds no PEM certificate" if isinstance(error, ssl.SSLError) else f"cannot be read: {error.strerror}"
            )
            raise TerretError(Kind.INVALID, f"{path} {cause}") from None
    return context
