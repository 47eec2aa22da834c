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
    reach: Literal["internet", "internal"] = Field(
        "internet", title="Reach", description="With `internal`, no host is contacted but the internal hosts."
    )
    internal_hosts: list[Annotated[str, AfterValidator(named_host)]] = Field(
        [], title="Internal hosts", description="Pages and feeds at each `host` or `host:port` may be private."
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
    openalex_url: HttpUrl = Field("https://api.openalex.org", title="OpenAlex", description="Its API's address.")
    openalex_key_env: VariableName = Field(
        "OPENALEX_API_KEY", title="OpenAlex's key", description="The variable that holds it."
    )
    crossref_url: HttpUrl = Field("https://api.crossref.org", title="Crossref", description="Its API's address.")
    semanticscholar_url: HttpUrl = Field(
        "https://api.semanticscholar.org", title="Semantic Scholar", description="Its API's address."
    )
    semanticscholar_key_env: VariableName = Field(
        "SEMANTIC_SCHOLAR_API_KEY", title="Semantic Scholar's key", description="The variable that holds it."
    )
    arxiv_url: HttpUrl = Field("https://export.arxiv.org", title="arXiv", description="Its API's address.")
    zenodo_url: HttpUrl = Field("https://zenodo.org", title="Zenodo", description="Asked only about its own DOIs.")
    web_search: Literal["off", "searxng", "tavily"] = Field(
        "off", title="Web search", description="The engine that searches the web."
    )
    searxng_url: HttpUrl | None = Field(None, title="SearXNG", description="An instance that allows the JSON format.")
    tavily_url: HttpUrl = Field("https://api.tavily.com", title="Tavily", description="Its API's address.")
    tavily_key_env: VariableName = Field(
        "TAVILY_API_KEY", title="Tavily's key", description="The variable that holds it."
    )
    page_mb: int = Field(20, ge=1, le=50, title="Size of a page", description="In MiB, once it is decompressed.")
    timeout_seconds: float = Field(
        30, gt=0, le=45, title="Time limit", description="For a page with its redirects, or an index's answer."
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
    mode: Literal["off", "shadow", "enforced"] = Field(
        "enforced",
        title="Gate for factual runs",
        description="Shadow holds no answer back, though routing learns from it. Research is always enforced.",
    )
    judge: str | None = Field(
        None,
        min_length=1,
        title="Judge",
        description="The model that judges entailment, or `auto`. By default, the one named for the run, if any.",
    )
    send_backs: int = Field(
        2, ge=0, le=10, title="Send-backs", description="How often a failed answer goes back to its model."
    )
    answer_coverage: float = Field(
        0.9, gt=0, le=1, title="Coverage to answer", description="The share of claims that must be supported."
    )
    ask_coverage: float = Field(
        0.5, ge=0, le=1, title="Coverage to ask", description="Below this, a failed answer ends in abstention."
    )
    ask_contradicted: float = Field(
        0.25, ge=0, le=1, title="Contradictions to ask", description="With a larger share, it ends in abstention."
    )


class Memory(Section):
    propose_after: int = Field(
        3,
        ge=0,
        le=100,
        title="Repeats before a preference is proposed",
        description="The runs, of two sessions or more, in which a user makes one correction. With 0, none is noted.",
    )
