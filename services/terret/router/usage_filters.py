"""The days and the user that a report or an export of spend is for."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from terret.foundation.db import as_text
from terret.foundation.errors import Kind, TerretError
from terret.router import limits

MAX_DAYS = 3660
DAY = timedelta(days=1)
_EARLIEST, _LATEST = date(1970, 1, 1), date(9998, 12, 31)


def period(request: Any, default_days: int | None) -> tuple[date, date]:
    """The first and the last day. Without `default_days`, it reaches back to the first call."""
    if not 0 <= request.days <= MAX_DAYS:
        raise TerretError(Kind.INVALID, f"days must be between 1 and {MAX_DAYS}.")
    if request.days and request.first_day:
        raise TerretError(Kind.INVALID, "Give the number of days or the first day, not both.")
    last = day_of(request.last_day, "The last day") if request.last_day else limits.now().date()
    if not request.first_day:
        days = request.days or default_days
        return (last - DAY * (days - 1) if days else _EARLIEST), last
    if (first := day_of(request.first_day, "The first day")) > last:
        raise TerretError(Kind.INVALID, f"The first day, {first}, is after the last, {last}.")
    return first, last


def day_of(text: str, what: str) -> date:
    try:
        return min(max(date.fromisoformat(text.strip()), _EARLIEST), _LATEST)
    except ValueError:
        raise TerretError(Kind.INVALID, f"{what} must be a date such as 2026-03-01.") from None


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def named_user(request: Any) -> str | None:
    return as_text(request.user.strip().lower()) or None
