"""One spelling for each DOI, arXiv id and URL. Each function gives "" for what is not one."""

import re
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

_DOI = re.compile(r"(?:doi:\s*)?(10\.\d{4,9}/\S+)", re.I)
_RESOLVER = re.compile(r"(?:https?://)?(?:dx\.|www\.)?doi\.org/([^?#]*).*", re.I)
_ARXIV = re.compile(
    r"(?:(?:oai:)?arxiv(?:\.org)?:\s*|10\.48550/arxiv\.|(?:https?://)?(?:\w+\.)?arxiv\.org/(?:abs|pdf|html)/)?"
    r"(?:(?P<new>\d{4}\.\d{4,5})|(?P<archive>[a-z-]+)(?:\.[a-z]{2})?(?P<number>/\d{7}))(?:v\d+)?(?:\.pdf)?/?(?:[?#].*)?",
    re.I,
)
_TRACKING = re.compile(r"utm_\w+|fbclid|gclid|msclkid|igshid|mc_[ce]id", re.I)


def doi(text: str) -> str:
    link = _RESOLVER.fullmatch(text.strip())
    found = _DOI.fullmatch(unquote(link[1]) if link else text.strip())
    return found[1].lower() if found and found[1].isprintable() else ""


def arxiv_id(text: str) -> str:
    """Without its version. It also reads arXiv's links and DOIs."""
    found = _ARXIV.fullmatch(doi(text) or text.strip())
    return (found["new"] or found["archive"].lower() + found["number"]) if found else ""


def url(text: str) -> str:
    """For comparing, and not for fetching: it has no scheme, `www.` or tracking parameters."""
    try:
        parts = urlsplit(text.strip())
        port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return ""
    pairs = parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
    query = urlencode(sorted(pair for pair in pairs if not _TRACKING.fullmatch(pair[0])), errors="surrogateescape")
    path = quote(unquote(parts.path, errors="surrogateescape"), errors="surrogateescape").rstrip("/")
    # In a single-page site, such a fragment says which page is meant.
    route = f"#{parts.fragment}" if parts.fragment.startswith(("/", "!")) else ""
    return f"{parts.hostname.removeprefix('www.')}{port}{path}{query and '?'}{query}{route}"
