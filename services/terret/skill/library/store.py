"""Changes to the library. Each function needs a transaction."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

from terret.foundation import live_settings
from terret.foundation.db import Connection, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.secrets import folded, within
from terret.foundation.skill_limits import MAX_SKILLS
from terret.skill.library.bundle import Bundle, Skipped

_CHANGED = "changed = nextval('skill_changes')"


@dataclass(frozen=True)
class Place:
    """Where new skills go."""

    owner: str
    scope: str
    origin: str
    local_only: bool = False
    workspace_id: str = ""
    machine: str = ""

    @property
    def keeper(self) -> str:
        return "" if self.scope == "team" else self.owner

    def labels(self, source: str) -> bool:
        """Whether a skill from there is local-only. Nothing in privacy.workspaces may leave, as a skill either."""
        return self.local_only or any(
            within(folded(os.path.realpath(source)), folded(os.path.realpath(folder)))
            for folder in live_settings.current().privacy.workspaces
            if os.path.isabs(source)
        )


@dataclass(frozen=True)
class Kept:
    skill_id: str
    digest: str
    # The version that was in use. Empty for a new skill.
    previous: str


async def lock(connection: Connection) -> None:
    """Held until the commit, so that changes are numbered in the order in which they become visible."""
    await take_lock(connection, "skill changes")


async def put(connection: Connection, place: Place, skills: Sequence[tuple[str, Bundle | Skipped]]) -> None:
    """Under the lock. Makes each id, new or not, stand for what was read."""
    await connection.executemany(
        f"""
        INSERT INTO skills (id, owner, local_only, scope, workspace_id, origin, machine, source, stamp, name, digest,
                            source_digest, problem, warnings)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, $12, $13)
        ON CONFLICT (id) DO UPDATE SET
            local_only = skills.local_only OR $3, source = $8, stamp = $9, name = $10, digest = $11,
            source_digest = $11, problem = $12, warnings = $13, removed = false, dismissed = false,
            updated_at = now(), {_CHANGED}
        """,
        [
            (
                *(skill_id, place.owner, place.labels(read.source), place.scope, place.workspace_id, place.origin),
                *(place.machine, read.source, read.stamp, read.name),
                *((read.digest, "", read.warnings) if isinstance(read, Bundle) else ("", read.problem, [])),
            )
            for skill_id, read in skills
        ],
    )
    await _put_versions(connection, [(skill_id, read) for skill_id, read in skills if isinstance(read, Bundle)])
    if (
        await connection.fetchval("SELECT count(*) FROM skills WHERE keeper = $1 AND NOT removed", place.keeper)
        > MAX_SKILLS
    ):
        raise TerretError(Kind.TOO_LARGE, f"A library holds at most {MAX_SKILLS:,} skills. Remove some first.")


async def _put_versions(connection: Connection, bundles: list[tuple[str, Bundle]]) -> None:
    await connection.executemany(
        """
        INSERT INTO skill_versions (skill_id, digest, name, description, body, fields, by_name_only, warnings, source)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING
        """,
        [
            (
                *(skill_id, bundle.digest, bundle.name, bundle.document.description, bundle.document.body),
                *(json.dumps(bundle.document.fields), bundle.document.by_name_only, bundle.warnings, bundle.source),
            )
            for skill_id, bundle in bundles
        ],
    )
    await connection.executemany(
        """
        WITH blob AS (INSERT INTO skill_blobs VALUES ($1, $5, $6) ON CONFLICT DO NOTHING)
        INSERT INTO skill_files VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING
        """,
        [
            (skill_id, bundle.digest, file.path, file.executable, sha, file.data)
            for skill_id, bundle in bundles
            for file, sha in bundle.files
        ],
    )


async def keep(connection: Connection, owner: str, bundle: Bundle, local_only: bool) -> Kept:
    """Stores a mined skill, as a new version where its owner has added or mined one with that name and label."""
    await lock(connection)
    row = await connection.fetchrow(
        """
        SELECT id, digest FROM skills
        WHERE keeper = $1 AND name = $2 AND local_only = $3 AND origin != 'synced' AND digest != '' ORDER BY id LIMIT 1
        """,
        *(owner, bundle.name, local_only),
    )
    skill_id, previous = (row["id"], row["digest"]) if row else (new_id("skl"), "")
    await put(connection, Place(owner, "user", "mined", local_only), [(skill_id, bundle)])
    return Kept(skill_id, bundle.digest, previous)


async def use_version(connection: Connection, skill_id: str, digest: str) -> None:
    await lock(connection)
    found = await connection.fetchval(
        f"""
        UPDATE skills SET digest = v.digest, name = v.name, warnings = v.warnings, problem = '', updated_at = now(),
                          source = CASE origin WHEN 'synced' THEN skills.source ELSE v.source END, {_CHANGED}
        FROM skill_versions v WHERE id = $1 AND NOT removed AND v.skill_id = id AND v.digest = $2 RETURNING true
        """,
        *(skill_id, digest),
    )
    if not found:
        raise TerretError(Kind.NOT_FOUND, "That version is no longer there: its skill was removed.")


async def remove(connection: Connection, skill_id: str) -> None:
    """With all its versions. A synced skill stays listed as skipped for as long as its folder is there."""
    await lock(connection)
    await connection.execute(
        f"""
        WITH versions AS (DELETE FROM skill_versions WHERE skill_id = $1),
             blobs AS (DELETE FROM skill_blobs WHERE skill_id = $1),
             choices AS (DELETE FROM skill_choices WHERE skill_id = $1),
             shared AS (DELETE FROM shares WHERE subject_id = $1)
        UPDATE skills SET removed = origin != 'synced', dismissed = origin = 'synced', digest = '', source_digest = '',
                          warnings = '{{}}', updated_at = now(), {_CHANGED}
        WHERE id = $1
        """,
        skill_id,
    )


async def readmit(connection: Connection, skill_ids: Sequence[str]) -> None:
    """Under the lock. Lets the folders of synced skills that were removed be read again."""
    await connection.execute(
        f"""
        UPDATE skills SET dismissed = false, stamp = '', problem = 'Its folder has yet to be read again.', {_CHANGED}
        WHERE id = ANY($1) AND dismissed
        """,
        skill_ids,
    )


async def make_local_only(connection: Connection, skill_id: str) -> None:
    await lock(connection)
    await connection.execute(f"UPDATE skills SET local_only = true, {_CHANGED} WHERE id = $1", skill_id)


async def choose(
    connection: Connection, owner: str, skill_ids: Sequence[str], pinned: bool | None, disabled: bool | None
) -> None:
    """None leaves a choice as it is."""
    await lock(connection)
    await connection.execute(
        f"""
        WITH touched AS (UPDATE skills SET {_CHANGED} WHERE id = ANY($2) RETURNING id)
        INSERT INTO skill_choices SELECT id, $1, coalesce($3, false), coalesce($4, false) FROM touched
        ON CONFLICT (skill_id, owner) DO UPDATE
        SET pinned = coalesce($3, skill_choices.pinned), disabled = coalesce($4, skill_choices.disabled)
        """,
        *(owner, skill_ids, pinned, disabled),
    )


async def trust(connection: Connection, versions: Sequence[tuple[str, str]], trusted: bool) -> None:
    await lock(connection)
    await connection.executemany(
        f"""
        WITH answered AS (UPDATE skill_versions SET trusted = $3 WHERE skill_id = $1 AND digest = $2)
        UPDATE skills SET {_CHANGED} WHERE id = $1
        """,
        [(skill_id, digest, trusted) for skill_id, digest in versions],
    )


async def retire(connection: Connection, skill_ids: Sequence[str]) -> None:
    """Under the lock. Takes skills out of the library, and keeps their versions in case their folders come back."""
    await connection.execute(
        f"UPDATE skills SET removed = true, dismissed = false, stamp = '', {_CHANGED} WHERE id = ANY($1)", skill_ids
    )


async def drop_unanswered(connection: Connection, skill_ids: Sequence[str]) -> None:
    """Forgets the past versions of workspace skills that were never trusted or refused, such as an agent's drafts."""
    await connection.execute(
        """
        DELETE FROM skill_versions v USING skills
        WHERE id = ANY($1) AND skill_id = id AND trusted IS NULL AND (removed OR v.digest != skills.digest)
        """,
        skill_ids,
    )
    await connection.execute(
        """
        DELETE FROM skill_blobs b WHERE skill_id = ANY($1)
        AND NOT EXISTS (SELECT FROM skill_files f WHERE f.skill_id = b.skill_id AND f.sha256 = b.sha256)
        """,
        skill_ids,
    )
