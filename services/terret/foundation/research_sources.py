"""Which of research's outside sources the settings allow."""

from urllib.parse import urlsplit

from yarl import URL

from terret.foundation import outbound
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings import Settings
from terret.foundation.settings.research import IndexName

MAX_URL_CHARACTERS = 4000


def is_internal(settings: Settings, host: str, port: int) -> bool:
    names = {f"{host}:{port}", host} if port == 443 else {f"{host}:{port}"}
    return not names.isdisjoint(map(str.lower, settings.research.internal_hosts))


def why_closed(settings: Settings, url: str) -> str:
    """Empty where a request may go to that address."""
    if settings.privacy.local_only:
        return "privacy.local_only is set, so research uses the library alone."
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if settings.research.reach == "internal" and not is_internal(settings, host, port):
        return f"research.reach is internal, and {host}:{port} is not in research.internal_hosts."
    return ""


def index_url(settings: Settings, index: IndexName) -> str:
    return str(getattr(settings.research, f"{index}_url"))


def open_indexes(settings: Settings) -> list[IndexName]:
    """Those that can be searched."""
    indexes = (index for index in settings.research.indexes if index != "zenodo")
    return [index for index in indexes if not why_closed(settings, index_url(settings, index))]


def searches_web(settings: Settings) -> bool:
    engine = settings.research.web_search
    return engine != "off" and not why_closed(settings, getattr(settings.research, f"{engine}_url"))


def fetches_pages(settings: Settings) -> bool:
    research = settings.research
    return not settings.privacy.local_only and (research.reach == "internet" or bool(research.internal_hosts))


def checked_url(text: str, base: URL | None = None) -> URL:
    """With its host in the one spelling that the check and the connection both use."""
    what = "The page redirects to an address that" if base else "The address"
    if len(text) > MAX_URL_CHARACTERS:
        raise TerretError(Kind.INVALID, f"{what} is over {MAX_URL_CHARACTERS:,} characters.")
    try:
        url = base.join(URL(text.strip())) if base else URL(text.strip())
        if url.scheme not in ("http", "https") or not url.host_subcomponent or url.port == 0:
            raise TerretError(Kind.INVALID, f"{what} is not a whole http:// or https:// URL.")
        if url.raw_user or url.raw_password:
            raise TerretError(Kind.INVALID, f"{what} holds a user name or password, which Terret does not send.")
        return url.with_host(outbound.plain_host(url.host_subcomponent).strip("[]")).with_fragment(None)
    except (ValueError, IndexError):
        raise TerretError(Kind.INVALID, f"{what} is not a valid URL.") from None
