"""Which budgets cover a call, and what the user is told about each."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from terret.foundation import live_settings
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1 import usage_pb2 as pb
from terret.v1.models_pb2 import Spender

WARNING_SHARE = 0.8

# What each budget is called, and its setting.
_WORDS = {
    pb.BUDGET_KIND_DAY: ("the daily budget", "budget.daily_usd"),
    pb.BUDGET_KIND_USER: ("your daily budget", "budget.user_daily_usd"),
    pb.BUDGET_KIND_PROVIDER: ("the daily budget for {}", "budget.provider_daily_usd"),
    pb.BUDGET_KIND_EXPLORATION: ("the daily exploration budget", "routing.exploration_daily_usd"),
    pb.BUDGET_KIND_RUN: ("this {}'s budget", "budget.run_usd"),
}


def now() -> datetime:
    return datetime.now(UTC)


def dollars(amount: float) -> str:
    if amount >= 1:
        return f"${amount:,.2f}"
    digits = f"{amount:.4f}" if amount >= 0.001 else f"{amount:.7f}"
    return "$" + digits.rstrip("0").ljust(4, "0")


@dataclass(frozen=True)
class Budget:
    kind: pb.BudgetKind
    account: str
    # The user or the provider. For a run's budget, "run", or "request" where the call belongs to none.
    name: str
    # None where it is not set. The account is kept even so, for the day on which it is.
    usd: float | None


def daily(kind: pb.BudgetKind, day: date, name: str, usd: float | None) -> Budget:
    return Budget(kind, f"{day} {pb.BudgetKind.Name(kind).removeprefix('BUDGET_KIND_').lower()} {name}", name, usd)


def exploration(day: date) -> Budget:
    return daily(pb.BUDGET_KIND_EXPLORATION, day, "", live_settings.current().routing.exploration_daily_usd)


@dataclass(frozen=True)
class Standing:
    """One budget that is set, with its account as it was last read."""

    budget: Budget
    # What resuming has added to a run's budget.
    granted: float
    spent: float
    reserved: float

    @property
    def limit(self) -> float:
        return (self.budget.usd or 0) + self.granted

    @property
    def left(self) -> float:
        return self.limit - self.spent

    @property
    def title(self) -> str:
        return f"{_WORDS[self.budget.kind][0].format(self.budget.name)} of {dollars(self.limit)}"

    @property
    def setting(self) -> str:
        return _WORDS[self.budget.kind][1]

    def warning(self, more_usd: float, next_call_usd: float) -> str:
        """The text has no figure that changes, so that a run shows it once.

        A call that needs over a fifth of the budget would otherwise reach the limit with no warning at all.
        """
        spent = round(self.spent + more_usd, 12)
        if spent < round(WARNING_SHARE * self.limit, 12) and spent + next_call_usd <= self.limit:
            return ""
        return f"At least {WARNING_SHARE:.0%} of {self.title} is spent, or needed for the next call."


class Payer:
    """The user and the run whose budgets a call counts against."""

    def __init__(self, owner: str, spender: Spender) -> None:
        self.owner = owner
        self.spender = spender
        # A call outside any run is held to a run's budget by itself.
        self._run_account = f"run {owner} {as_text(spender.payer_run_id or spender.run_id) or new_id('request')}"

    def budgets(self, day: date, providers: list[str], exploring: bool = False) -> list[Budget]:
        """As the settings are now. The run's comes last, since to resume is no help while another is reached too."""
        settings = live_settings.current().budget
        found = [exploration(day)] if exploring else []
        found += [
            daily(pb.BUDGET_KIND_DAY, day, "", settings.daily_usd),
            daily(pb.BUDGET_KIND_USER, day, self.owner, settings.user_daily_usd),
            *(daily(pb.BUDGET_KIND_PROVIDER, day, name, settings.provider_daily_usd.get(name)) for name in providers),
        ]
        run_limits = [usd for usd in (settings.run_usd, self._own_usd) if usd is not None]
        if self.spender.run_id or run_limits:
            name = "run" if self.spender.run_id else "request"
            found.append(Budget(pb.BUDGET_KIND_RUN, self._run_account, name, min(run_limits, default=None)))
        return found

    async def stop(
        self, pool: Pool, standing: Standing, model: str, needed_usd: float, exploring: bool = False
    ) -> TerretError:
        """Gives the error for a budget that has no room. Only a stop that was noted here earns a run its grant."""
        budget, in_run = standing.budget, bool(self.spender.run_id)
        if budget.kind != pb.BUDGET_KIND_RUN:
            fix = f"Raise {standing.setting} in config.toml or wait for midnight UTC, then "
            fix += "resume the run." if in_run else "try again."
        elif not in_run:
            fix = f"Raise {standing.setting} in config.toml, send less, or use a cheaper model."
        elif budget.usd:
            fix = f"Resume the run to allow it another {dollars(budget.usd)}"
            fix += "." if budget.usd == self._own_usd else f", or raise {standing.setting} in config.toml first."
        else:
            fix = "Use a free model, or start a run with a larger budget."
        # A run that explores goes on with another model.
        if budget.kind == pb.BUDGET_KIND_RUN and in_run and not exploring:
            await pool.execute(
                """INSERT INTO accounts (account, granted, stopped_at_usd, stopped_at_resumes)
                   VALUES ($1, $2::float8, $3::float8, $4)
                   ON CONFLICT (account) DO UPDATE SET granted = $2, stopped_at_usd = $3,
                       -- Of the runs that share a budget, one may not know yet that another was resumed.
                       stopped_at_resumes = greatest(accounts.stopped_at_resumes, $4)""",
                budget.account,
                standing.granted,
                budget.usd,
                self.spender.resumes,
            )
        return TerretError(Kind.OVER_BUDGET, f"{no_room(standing, model, needed_usd)} {fix}")

    @property
    def _own_usd(self) -> float | None:
        return self.spender.run_usd if self.spender.HasField("run_usd") else None


async def read_standings(pool: Pool, budgets: list[Budget], resumes: int = 0) -> list[Standing]:
    rows = await pool.fetch(
        "SELECT granted::float8, spent::float8, reserved::float8 FROM standings($1, $2, $3) ORDER BY place",
        [budget.account for budget in budgets],
        [budget.usd for budget in budgets],
        resumes,
    )
    return [Standing(budget, *row) for budget, row in zip(budgets, rows, strict=True)]


def no_room(standing: Standing, model: str, needed_usd: float) -> str:
    return (
        f"Too little is left of {standing.title}: {dollars(standing.spent)} is spent, "
        f"and a call to {model} must reserve {dollars(needed_usd)}."
    )


def needs_price(model: str) -> str:
    return (
        f"A budget applies, and {model} has no known price. "
        "Give it an input_price and an output_price in config.toml, or use another model."
    )
