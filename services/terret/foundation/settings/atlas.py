"""The settings of scientia-atlas."""

from typing import Literal

from pydantic import Field

from terret.foundation.settings.publishing import Publishing
from terret.foundation.settings.values import Price


class Atlas(Publishing):
    observations_days: int = Field(
        90, ge=1, le=400, title="Days to keep observations", description="With the evidence that was made from them."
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
        [], title="Venues without generated figures", description="The gate stops a generated figure for these too."
    )
    probe_daily_usd: Price | None = Field(
        None,
        title="Daily budget for scheduled probes",
        description="Without one, none is scheduled. With 0, only models that cost nothing are probed.",
    )
    probe_every_days: int = Field(7, ge=1, le=366, title="Days between probes", description="For each model.")
    probe_models: list[str] = Field(
        [], title="Models to probe", description="Each as `provider/id`. By default, those that have a profile."
    )
