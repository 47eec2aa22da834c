"""Merges the calls older than `retention.calls_days` into daily totals.

Budgets are kept in `accounts`, all-time spend in `tallies` and what was learned in `outcomes`, so none of them changes.
"""

from collections.abc import AsyncIterator
from datetime import datetime

from terret.foundation.db import Pool

_MERGE = """
WITH old AS (
    DELETE FROM calls
    WHERE id IN (SELECT id FROM calls WHERE started_at < $1 AND merged IS NULL ORDER BY started_at LIMIT 2000)
    RETURNING *, date_trunc('day', started_at, 'UTC') AS day, cost_usd IS NULL AS unpriced
), totals AS (
    INSERT INTO calls AS total (
        id, started_at, owner, local_only, model, provider, outcome, estimated, merged, input_tokens, output_tokens,
        cached_tokens, cost_usd, run_id, session_id, category, exploring, latency_ms
    )
    SELECT (extract(epoch FROM day), owner, local_only, model, provider, outcome, estimated, unpriced)::text,
           day, owner, local_only, model, provider, outcome, estimated, count(*), sum(input_tokens), sum(output_tokens),
           sum(cached_tokens), sum(cost_usd::numeric), '', '', '', false, 0
    FROM old GROUP BY day, owner, local_only, model, provider, outcome, estimated, unpriced
    ON CONFLICT (id) DO UPDATE
    SET merged = total.merged + excluded.merged,
        input_tokens = total.input_tokens + excluded.input_tokens,
        output_tokens = total.output_tokens + excluded.output_tokens,
        cached_tokens = total.cached_tokens + excluded.cached_tokens,
        cost_usd = total.cost_usd::numeric + excluded.cost_usd::numeric
)
SELECT count(*) FROM old
"""


async def merge_calls(pool: Pool, before: datetime) -> AsyncIterator[int]:
    while merged := await pool.fetchval(_MERGE, before):
        yield merged
