"""For whom no work may be done, in a service that has the table `paused_owners`."""

from terret.foundation.db import Pool

# A condition on a row with an `owner`.
MAY_WORK = "owner NOT IN (SELECT owner FROM paused_owners)"


async def set_may_work(pool: Pool, owner: str, may_work: bool) -> None:
    if may_work:
        await pool.execute("DELETE FROM paused_owners WHERE owner = $1", owner)
    else:
        await pool.execute("INSERT INTO paused_owners VALUES ($1) ON CONFLICT DO NOTHING", owner)
