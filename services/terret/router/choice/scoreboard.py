"""How each model has done, by category.

A run succeeds if it is rated good, or completed and is not undone, rated bad or mostly malformed. Latency is that of a
whole answered call. The cost of a success is all that the model cost, failures too, over its successes.
"""

from terret.foundation import live_settings
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1.routing_pb2 import Scoreboard, Standing

_DEFAULT_DAYS, _MOST_DAYS = 30, 366

# A run is judged by its outcome. A call outside any run is a task of its own, and so is a run in which the model
# failed and another took over, or which ended with no verdict because the model never answered. Probes are left out.
_STANDINGS = """
    WITH recent AS (
        SELECT *, outcome IN ('ok', 'printed_call') AS answered FROM calls
        WHERE owner = $1 AND started_at > now() - make_interval(days => $2) AND merged IS NULL
            AND NOT starts_with(run_id, 'prb_')
    ), used AS (
        SELECT model, category, count(*) AS calls, count(*) FILTER (WHERE outcome = 'failed') AS failed_calls,
            percentile_disc(0.5) WITHIN GROUP (ORDER BY latency_ms) FILTER (WHERE answered) AS p50_ms,
            percentile_disc(0.99) WITHIN GROUP (ORDER BY latency_ms) FILTER (WHERE answered) AS p99_ms,
            sum(cost_usd) AS cost_usd
        FROM recent GROUP BY model, category
    ), last_calls AS (
        SELECT DISTINCT ON (run_id, model) run_id, model, category, outcome FROM recent
        WHERE run_id <> '' ORDER BY run_id, model, started_at DESC
    ), verdicts AS (
        SELECT c.model, c.category, coalesce(o.succeeded, CASE WHEN c.outcome = 'failed' THEN false END) AS succeeded
        FROM last_calls c LEFT JOIN outcomes o ON o.run_id = c.run_id AND o.model = c.model AND o.owner = $1
            AND o.at > now() - make_interval(days => $2)
        UNION ALL
        SELECT model, category, outcome = 'ok' FROM recent WHERE run_id = '' AND (answered OR outcome = 'failed')
    ), judged AS (
        SELECT model, category, count(succeeded) AS tasks, count(*) FILTER (WHERE succeeded) AS successes
        FROM verdicts GROUP BY model, category
    )
    SELECT used.*, coalesce(tasks, 0) AS tasks, coalesce(successes, 0) AS successes,
        successes::float8 / nullif(tasks, 0) AS success_rate, cost_usd / nullif(successes, 0) AS cost_per_success_usd
    FROM used LEFT JOIN judged USING (model, category)
    ORDER BY category, success_rate DESC NULLS LAST, model
"""


async def scoreboard(pool: Pool, owner: str, days: int) -> Scoreboard:
    days = days or _DEFAULT_DAYS
    if not 1 <= days <= _MOST_DAYS:
        raise TerretError(Kind.INVALID, f"`days` must be from 1 to {_MOST_DAYS}.")
    # Older calls are only in the totals.
    days = min(days, live_settings.current().retention.calls_days or days)
    return Scoreboard(days=days, standings=[Standing(**row) for row in await pool.fetch(_STANDINGS, owner, days)])
