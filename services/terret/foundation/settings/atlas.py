"""The settings of scientia-atlas."""

from typing import Literal

from pydantic import Field

from terret.foundation.settings.publishing import Publishing
from terret.foundation.settings.values import Price


class Atlas(Publishing):
    """Measuring models, using what is measured, and publishing it."""

    observations_days: int = Field(
        90,
        ge=1,
        le=400,
        title="Days to keep observations",
        description="Observations go after this long, or after `retention.calls_days` if that is less, with the "
        "evidence that was made from them.",
    )
    overlay: Literal["off", "shadow", "on"] = Field(
        "on", title="Traits in routing", description="In shadow, measured traits are compared but change nothing."
    )
    overlay_support: Literal["strong", "supporting"] = Field(
        "strong", title="Support needed to act", description="Traits with less evidence stay in shadow."
    )
    overlay_weight: float = Field(
        0.3, ge=0, le=1, title="Weight of traits", description="The most that traits take off a model's score."
    )
    scheduled_editions: bool = Field(
        True,
        title="Scheduled editions",
        description="Make a snapshot each week, a draft each month and a candidate each quarter. None is published.",
    )
    trial_share: float = Field(
        0.05,
        ge=0,
        le=1,
        title="Share of trials",
        description="Of the new sessions that a model lost to a trait, it gets this share, and more if they succeed.",
    )
    search_prior_art: bool = Field(
        False,
        title="Search for findings' prior art",
        description="Sends each finding's model and traits to the scholarly indexes, without being asked.",
    )
    no_generated_figures: list[str] = Field(
        [],
        title="Venues without generated figures",
        description="More venues for which the gate stops a generated figure.",
    )
    probe_daily_usd: Price | None = Field(
        None,
        title="Daily budget for scheduled probes",
        description="What scheduled probes may cost in a day. Without it, none is scheduled. With 0, only models "
        "that cost nothing are probed.",
    )
    probe_every_days: int = Field(
        7, ge=1, le=366, title="Days between probes", description="The days between one model's scheduled probes."
    )
    probe_models: list[str] = Field(
        [],
        title="Models to probe",
        description="The models to probe on a schedule, each as `provider/id`. By default, those that have a profile.",
    )
