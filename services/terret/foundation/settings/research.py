"""Settings for outside sources, grounding and memory."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from terret.foundation.settings.values import HttpUrl, Section, VariableName, absolute, named_host

IndexName = Literal["openalex", "crossref", "semanticscholar", "arxiv", "zenodo"]


def _email(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9.-]{1,255}", value):
        raise ValueError("must be an email address")
    return value


class Research(Section):
    """The outside sources that research may reach. Only the research service gets their keys, and a new variable needs
    a restart.
    """

    reach: Literal["internet", "internal"] = Field(
        "internet", title="Reach", description="With `internal`, no host is contacted but the internal hosts."
    )
    internal_hosts: list[Annotated[str, AfterValidator(named_host)]] = Field(
        [],
        title="Internal hosts",
        description="Each `host:port`, or `host` for port 443, may have a private address. Every member can then "
        "fetch pages and feeds from it.",
    )
    ca_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="Certificates", description="A PEM file that is trusted besides the system's."
    )
    indexes: list[IndexName] = Field(
        list(get_args(IndexName)), title="Indexes", description="The scholarly indexes that are asked."
    )
    contact_email: Annotated[str, AfterValidator(_email)] | None = Field(
        None, title="Contact address", description="Sent to Crossref, which then allows more requests."
    )
    openalex_url: HttpUrl = Field(
        "https://api.openalex.org", title="OpenAlex", description="The address of OpenAlex's API, or a mirror's."
    )
    openalex_key_env: VariableName = Field(
        "OPENALEX_API_KEY", title="OpenAlex's key", description="The variable that holds OpenAlex's key."
    )
    crossref_url: HttpUrl = Field(
        "https://api.crossref.org", title="Crossref", description="The address of Crossref's API, or a mirror's."
    )
    semanticscholar_url: HttpUrl = Field(
        "https://api.semanticscholar.org",
        title="Semantic Scholar",
        description="The address of Semantic Scholar's API, or a mirror's.",
    )
    semanticscholar_key_env: VariableName = Field(
        "SEMANTIC_SCHOLAR_API_KEY",
        title="Semantic Scholar's key",
        description="The variable that holds Semantic Scholar's key.",
    )
    arxiv_url: HttpUrl = Field(
        "https://export.arxiv.org", title="arXiv", description="The address of arXiv's API, or a mirror's."
    )
    zenodo_url: HttpUrl = Field(
        "https://zenodo.org", title="Zenodo", description="Zenodo's address. It is asked only about its own DOIs."
    )
    web_search: Literal["off", "searxng", "tavily"] = Field(
        "off", title="Web search", description="The engine that searches the web."
    )
    searxng_url: HttpUrl | None = Field(
        None, title="SearXNG", description="A SearXNG instance whose `search.formats` lists `json`."
    )
    tavily_url: HttpUrl = Field("https://api.tavily.com", title="Tavily", description="The address of Tavily's API.")
    tavily_key_env: VariableName = Field(
        "TAVILY_API_KEY", title="Tavily's key", description="The variable that holds Tavily's key."
    )
    page_mb: int = Field(
        20,
        ge=1,
        le=50,
        title="Size of a page",
        description="The largest page or feed, in MiB, once it is decompressed.",
    )
    timeout_seconds: float = Field(
        30,
        gt=0,
        le=45,
        title="Time limit",
        description="For a page with its redirects, or an index's answer. Up to half may be spent waiting for a turn.",
    )

    @property
    def key_variables(self) -> tuple[str, ...]:
        return self.openalex_key_env, self.semanticscholar_key_env, self.tavily_key_env

    @model_validator(mode="after")
    def _has_engine(self) -> Self:
        if self.web_search == "searxng" and not self.searxng_url:
            raise ValueError('web_search = "searxng" needs searxng_url')
        return self


class GroundingSettings(Section):
    """The gate that checks an answer against its sources."""

    mode: Literal["off", "shadow", "enforced"] = Field(
        "enforced",
        title="Gate for factual runs",
        description="Shadow holds no answer back, though routing learns from it. Research is always enforced.",
    )
    judge: str | None = Field(
        None,
        min_length=1,
        title="Judge",
        description="The model that judges entailment, or `auto`. By default, the one named for the run, or else "
        "the router's choice.",
    )
    send_backs: int = Field(
        2, ge=0, le=10, title="Send-backs", description="How often a failed answer goes back to its model."
    )
    answer_coverage: float = Field(
        0.9, gt=0, le=1, title="Coverage to answer", description="The share of claims that must be supported."
    )
    ask_coverage: float = Field(
        0.5,
        ge=0,
        le=1,
        title="Coverage to ask",
        description="With a smaller share of claims supported or still unjudged, a failed answer ends in abstention.",
    )
    ask_contradicted: float = Field(
        0.25,
        ge=0,
        le=1,
        title="Contradictions to ask",
        description="With a larger share of claims contradicted, a failed answer ends in abstention.",
    )


class Memory(Section):
    """What Terret remembers of a user."""

    propose_after: int = Field(
        3,
        ge=0,
        le=100,
        title="Repeats before a preference is proposed",
        description="The runs, of two sessions or more, in which a user makes one correction. With 0, none is noted.",
    )
