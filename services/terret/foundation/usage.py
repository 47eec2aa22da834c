"""Sums what model calls have used."""

from terret.v1.common_pb2 import Usage


def add_usage(total: Usage, usage: Usage) -> None:
    for field, value in usage.ListFields():
        setattr(total, field.name, value if isinstance(value, bool) else getattr(total, field.name) + value)
