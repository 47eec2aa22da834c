"""Settings for runs, their commands and their skills."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
)

from terret.foundation.settings.values import Price, Section, VariableName, absolute


class Agent(Section):
    """The workers, and the bounds of one run."""

    workers: int = Field(
        2, ge=1, le=64, title="Workers", description="How many agent-runtime processes `terret up` starts."
    )
    max_steps: int = Field(
        3000, ge=1, title="Steps before a pause", description="After this many model calls, a run pauses and asks."
    )
    max_cost_usd: float = Field(
        25.0,
        gt=0,
        title="Cost before a pause",
        description="After costing this much, with its child agents, a run pauses and asks.",
    )
    max_depth: int = Field(
        2,
        ge=0,
        le=8,
        title="Levels of child agents",
        description="With 1, a child cannot delegate. With 0, no run can.",
    )
    max_children: int = Field(
        8,
        ge=1,
        le=64,
        title="Child agents at once",
        description="How many of one run's child agents may be unfinished. A call that would pass it starts none.",
    )


class Tasks(Section):
    """The queue of tasks that agents work on unattended."""

    concurrency: int = Field(
        4, ge=1, le=200, title="Agents for a user", description="How many of one user's tasks are under way at once."
    )
    server_concurrency: int = Field(
        32,
        ge=1,
        title="Agents for the server",
        description="No task starts while this many are at work, not counting those that wait for a person.",
    )
    aging_seconds: float = Field(
        1800,
        gt=0,
        le=366 * 24 * 3600,
        title="Worth of a priority",
        description="A task that has waited this long counts as one priority higher.",
    )
    stall_seconds: float = Field(
        600,
        gt=0,
        le=366 * 24 * 3600,
        title="Time without progress",
        description="After this long an agent is nudged, and after as long again its task goes to another.",
    )
    reassignments: int = Field(
        3, ge=0, le=100, title="Reassignments", description="How often a task can change agents before it fails."
    )
    check_retries: int = Field(
        2,
        ge=0,
        le=100,
        title="Tries after a failed check",
        description="How often a failed check goes back to the agent before the task fails.",
    )
    conflict_retries: int = Field(
        3,
        ge=0,
        le=100,
        title="Tries after a conflict",
        description="How often a merge conflict goes back to the agent before a person is needed.",
    )


class Skills(Section):
    """How skills are shown to a model, and grown from runs."""

    listing_tokens: int = Field(
        4000,
        ge=0,
        title="Room for the list of skills",
        description="A library whose names and descriptions take more than this, or than a tenth of the model's "
        "window, is searched instead of listed.",
    )
    mining: bool = Field(
        True,
        title="Grow skills from runs",
        description="Drafts skills from work that recurs. None is used until a person accepts it. Off, no further "
        "runs are kept for it, and nothing is drafted or tried unasked.",
    )
    mining_daily_usd: Price = Field(
        1.0,
        title="Budget for drafts and trials",
        description="What one user's drafts and trials may cost in a UTC day. With 0, they call no model unless "
        "asked to.",
    )
    quiet_seconds: float = Field(
        120,
        ge=0,
        title="Pause before drafting",
        description="Drafts and trials wait until the user's runs have been quiet for this long.",
    )


class Approvals(Section):
    """Requests that wait for a person."""

    expiry_seconds: float = Field(
        24 * 3600,
        gt=0,
        le=366 * 24 * 3600,
        title="Approval expiry",
        description="After this long, a run's unanswered request is denied.",
    )


class Sandbox(Section):
    """What shell commands are given, and what one may use."""

    variables: list[VariableName] = Field(
        [],
        title="Variables",
        description="The names of variables that are passed to shell commands, besides the built-in list.",
    )
    programs: list[Annotated[str, AfterValidator(absolute)]] = Field(
        [], title="Programs", description="Folders on the PATH of all but the first user, before the system's."
    )
    memory_mb: int | None = Field(
        None,
        ge=32,
        title="Memory",
        description="For one command, in MiB: its processes' own pages, and its files in `/tmp`, `/dev/shm` and "
        "`~`. By default, half of the machine's or the container's.",
    )
    processes: int = Field(2048, ge=16, le=1 << 20, title="Processes", description="For one command, with threads.")
    output_mb: int = Field(
        1024,
        ge=1,
        title="Output",
        description="A command that prints more MiB is stopped, unless it runs in the background.",
    )
