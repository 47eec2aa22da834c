"""One local server that stands in for the scholarly indexes, the search engines and any page."""

import inspect
import re
import secrets
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace
from xml.sax.saxutils import escape

from aiohttp import web

SEARCHES = {
    "openalex": "/openalex/works",
    "crossref": "/crossref/works",
    "semanticscholar": "/semanticscholar/graph/v1/paper/search",
    "arxiv": "/arxiv/api/query",
}


class Outside:
    """Each service is under its own name. A path with no answer gives 404."""

    def __init__(self):
        self.answers, self.requests, self.host = {}, [], ""

    @property
    def url(self):
        return f"http://{self.host}"

    def answer(self, path, body="", status=200, **headers):
        """`body` is JSON, text, bytes, or a function of the request that gives a response."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if isinstance(body, dict | list):
            self.answers[path] = lambda _: web.json_response(body, status=status, headers=headers)
        else:
            self.answers[path] = (
                body if callable(body) else lambda _: web.Response(body=body, status=status, headers=headers)
            )
        return self.url + path

    def page(self, path, text, media_type="text/plain"):
        return self.answer(path, text, Content_Type=media_type)

    def papers(self, *papers, on=SEARCHES):
        """Every search of these indexes finds them. Each has a title, and may have an abstract, doi and arxiv_id."""
        for index in on:
            self.answer(SEARCHES[index], BODIES[index](papers))

    def web(self, *results):
        """Each has a url, a title and content."""
        self.answer("/searxng/search", {"results": list(results), "unresponsive_engines": []})

    def asked(self, prefix):
        return [request for request in self.requests if request.path.startswith(prefix)]

    def settings(self, **more):
        """For the end of a config.toml. Each time the addresses are new, so nothing is cached or waits its turn."""
        root = f"{self.url}/~{secrets.token_hex(4)}"
        names = (*SEARCHES, "zenodo", "searxng", "tavily")
        table = {f"{name}_url": f"{root}/{name}" for name in names}
        table |= {"internal_hosts": [self.host], "web_search": "searxng"} | more
        return "\n[research]\n" + "".join(f"{key} = {value!r}\n" for key, value in table.items())

    async def _handle(self, request):
        seen = {name: getattr(request, name) for name in ("raw_path", "query", "headers", "method")}
        path = re.sub(r"^/~\w+", "", request.path)
        self.requests.append(SimpleNamespace(**seen, path=path, body=await request.read(), at=time.monotonic()))
        response = self.answers.get(path, lambda _: web.Response(status=404))(request)
        return await response if inspect.isawaitable(response) else response


@asynccontextmanager
async def serve_outside(tls=None, address="127.0.0.1", port=0):
    outside = Outside()
    runner = web.ServerRunner(web.Server(outside._handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, address, port, ssl_context=tls).start()
    outside.host = f"{address}:{runner.addresses[0][1]}"
    try:
        yield outside
    finally:
        await runner.cleanup()


def openalex_work(paper):
    places = {}
    for at, word in enumerate(paper.get("abstract", "").split()):
        places.setdefault(word, []).append(at)
    doi = paper.get("doi") or (paper.get("arxiv_id") and f"10.48550/arXiv.{paper['arxiv_id']}")
    return {
        "id": "https://openalex.org/W1",
        "doi": doi and f"https://doi.org/{doi}",
        "title": paper["title"],
        "abstract_inverted_index": places or None,
        "is_retracted": paper.get("retracted", False),
    }


def crossref_work(paper):
    notices = [{"DOI": f"{paper['doi']}.r", "type": "retraction"}] if paper.get("retracted") else []
    abstract = f"<jats:p>{escape(paper.get('abstract', ''))}</jats:p>"
    return {"DOI": paper["doi"], "title": [paper["title"]], "abstract": abstract, "updated-by": notices}


def _semanticscholar(papers):
    ids = [{"DOI": each.get("doi"), "ArXiv": each.get("arxiv_id")} for each in papers]
    data = [
        {"paperId": f"{at:040}", "title": each["title"], "abstract": each.get("abstract"), "externalIds": ids[at]}
        for at, each in enumerate(papers)
    ]
    return {"total": len(data), "offset": 0} | ({"data": data} if data else {})


def arxiv_feed(papers, total=None):
    entries = [
        f"<entry><id>http://arxiv.org/abs/{each['arxiv_id']}v2</id><title>{escape(each['title'])}</title>"
        f"<summary>{escape(each.get('abstract', ''))}</summary><a:comment>{each.get('comment', '')}</a:comment></entry>"
        for each in papers
        if "arxiv_id" in each
    ]
    return (
        '<feed xmlns="http://www.w3.org/2005/Atom" xmlns:o="http://a9.com/-/spec/opensearch/1.1/" '
        f'xmlns:a="http://arxiv.org/schemas/atom"><o:totalResults>{total or len(entries)}</o:totalResults>'
        f"<o:startIndex>0</o:startIndex>{''.join(entries)}</feed>"
    )


def _crossref(papers):
    items = [crossref_work(each) for each in papers if "doi" in each]
    return {"status": "ok", "message": {"total-results": len(items), "items": items}}


BODIES = {
    "openalex": lambda papers: {"meta": {"count": len(papers)}, "results": [*map(openalex_work, papers)]},
    "crossref": _crossref,
    "semanticscholar": _semanticscholar,
    "arxiv": arxiv_feed,
}
