"""Conditions for the optional filters of a list."""


def equal_if_given(column: str, parameter: str, value: object) -> str:
    """An empty value lets every row through.

    The two cases have different texts, because Postgres comes to use one plan for all the values of a statement, and a
    plan for `$1 IN ('', column)` cannot use the column's index.
    """
    return f"{column} = {parameter}" if value else f"{parameter} = ''"
