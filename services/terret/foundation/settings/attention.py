"""Settings for when a person is interrupted."""

from pydantic import Field

from terret.foundation.settings.values import Section

_DAY = 24 * 3600


class Attention(Section):
    """When requests interrupt a person. A change applies to what is asked from then on."""

    batching: bool = Field(
        True,
        title="Gather requests",
        description="Requests from tasks and other agents reach a person together. Off, everything but a proposal "
        "interrupts by itself.",
    )
    batch_seconds: float = Field(
        30, ge=0, le=_DAY, title="Wait for a batch", description="The longest that a request waits for others."
    )
    batch_size: int = Field(
        10, ge=1, le=100, title="Full batch", description="This many requests are sent without waiting."
    )
    hourly_budget: int = Field(
        20,
        ge=0,
        le=100_000,
        title="Interruptions an hour",
        description="Interruptions for one person. Past it, requests wait for a checkpoint.",
    )
    backlog: int = Field(
        10,
        ge=1,
        title="Backlog",
        description="While a person has this many unanswered, further requests wait for a checkpoint.",
    )
    defer_seconds: float = Field(
        300, ge=0, le=_DAY, title="Wait for a checkpoint", description="The longest that a deferred request waits."
    )
    proposal_seconds: float = Field(
        4 * 3600,
        ge=0,
        le=7 * _DAY,
        title="Wait for a proposal",
        description="The longest that a proposal waits for an interruption to join.",
    )
    reliable_from: float = Field(
        0.35,
        ge=0,
        le=1,
        title="Reliable agent",
        description="An agent whose record is below this is attended to at once, and never goes on unanswered. Two "
        "failures and no success are below the default.",
    )
    proceed: bool = Field(
        True,
        title="Let tasks go on unanswered",
        description="Past the budget or the backlog, a task's question interrupts nobody. Never for an approval.",
    )
    proceed_seconds: float = Field(
        120,
        ge=0,
        le=_DAY,
        title="Wait for an answer",
        description="How long such a question can be answered before the model is told to use its judgement.",
    )
