"""Which of research's outside sources the settings allow."""

from urllib.parse import urlsplit

from terret.foundation.settings import IndexName, Settings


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
    return [index for index in settings.research.indexes if not why_closed(settings, index_url(settings, index))]


def searches_web(settings: Settings) -> bool:
    engine = settings.research.web_search
    return engine != "off" and not why_closed(settings, getattr(settings.research, f"{engine}_url"))


def fetches_pages(settings: Settings) -> bool:
    research = settings.research
    return not settings.privacy.local_only and (research.reach == "internet" or bool(research.internal_hosts))
