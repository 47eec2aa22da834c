"""`terret migrate`, for a server that `terret up` does not run."""

import typer

app = typer.Typer()


@app.command()
def migrate() -> None:
    """Check the settings, and bring the database at TERRET_POSTGRES_URL up to this version."""
    import asyncio

    asyncio.run(migrate_all())


async def migrate_all() -> None:
    import os

    import asyncpg

    from terret.foundation import wiring
    from terret.foundation.db import open_database
    from terret.foundation.errors import Kind, TerretError
    from terret.foundation.settings import load_settings

    # Wrong settings would stop every service, and by then the older ones could not come back.
    servers = load_settings().servers
    if not (url := os.environ.get(wiring.POSTGRES_URL) or servers.postgres_url):
        raise TerretError(
            Kind.INVALID,
            f"Set {wiring.POSTGRES_URL} to the database. `terret up` migrates its own by itself.",
        )
    for service in wiring.SERVICES:
        try:
            async with open_database(url, service.replace("-", "_")) as pool:
                print(f"{service}: at version {await pool.fetchval('SELECT max(version) FROM migrations')}", flush=True)
        except (ConnectionError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise TerretError(Kind.UNAVAILABLE, f"The {service} data was not migrated: {error}") from None
