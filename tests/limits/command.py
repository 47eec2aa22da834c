"""Limits on the files and the input that the `terret` command is given."""

import zipfile
from functools import partial

from tests.limits.fields import aliases
from tests.limits.rig import GIB, KIB, MIB, Case

BOARD = "--source https://example.org --license MIT --date 2026-01-01 --version 1"
# The command, the name of its FILE, its limit in bytes where that is one figure, and the refusal.
FILES = [
    ("run Look --image FILE", "a.png", 20 * MIB, "20 MiB"),
    ("agents add FILE", "a.md", 100_000, "100,000|[KM]iB"),
    ("commands add FILE", "a.md", 200_000, "200,000|[KM]iB"),
    ("mcp import FILE", "a.json", None, "[KM]iB"),
    ("tasks submit --file FILE", "a.yaml", 4 * MIB, "4 MiB"),
    ("skills add FILE", "wool/SKILL.md", MIB, "1 MiB"),
    ("skills import-uses FILE", "a.jsonl", 16 * MIB, "16 MiB"),
    ("models import-outcomes FILE", "a.jsonl", 16 * MIB, "16 MiB|2 GiB"),
    ("research add FILE", "a.txt", 23 * MIB, "23 MiB"),
    ("research check FILE FILE", "a.md", 4 * MIB, "4 MiB"),
    ("research evaluate FILE", "a.jsonl", None, "MiB"),
    ("memory import FILE", "MEMORY.md", 1_000_000, "1,000,000|MiB"),
    (f"atlas leaderboards import FILE {BOARD}", "a.csv", None, "12,000,000|MiB"),
    ("atlas private add FILE", "a.jsonl", 2 * MIB, "2 MiB"),
]
PIPED = [
    ("run Look", "4 MiB"),
    ("mcp import -", "[KM]iB"),
    ("models import-outcomes -", "16 MiB"),
    ("skills import-uses -", "MiB"),
    ("research novelty - --local-only", "10,000|[KM]iB"),
]
NESTED = [
    ("tasks submit --file FILE", "a.json", lambda: "[" * MIB),
    ("tasks submit --file FILE", "a.yaml", lambda: "a: " + "[" * MIB),
    ("mcp import FILE", "a.json", lambda: "[" * 200 * KIB),
    ("models import-outcomes FILE", "a.jsonl", lambda: "[" * MIB),
    ("skills import-uses FILE", "a.jsonl", lambda: "[" * MIB),
    ("research evaluate FILE", "a.jsonl", lambda: "[" * MIB),
    (f"atlas leaderboards import FILE {BOARD}", "a.jsonl", lambda: '{"a": ' + "[" * MIB),
    ("atlas private add FILE", "a.jsonl", lambda: "[" * MIB),
]


async def given(command, name, content, rig):
    path = rig.file(name, content() if callable(content) else content)
    return await rig.terret(*command.replace("FILE", str(path)).split())


async def piped(command, rig):
    return await rig.terret(*command.split(), stdin=rig.file("input", 8 * GIB))


async def settings(content, rig):
    """In a home of its own, with a command that starts nothing."""
    home = rig.file("home/config.toml", content()).parent
    return await rig.terret("migrate", env={"TERRET_HOME": str(home), "TERRET_URL": "", "TERRET_TOKEN": ""})


async def expanding_edition(rig):
    with (
        zipfile.ZipFile(path := rig.folder / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("manifest.json", "w") as entry,
    ):
        for _ in range(1024):
            entry.write(bytes(MIB))
    return await rig.terret("atlas", "verify", path)


def expanding_tasks():
    return aliases(18).removeprefix("---\n").removesuffix("---\nGo") + "tasks: [{prompt: *a18}]"


CASES = [
    *(
        Case(f"terret {command.removesuffix(BOARD)}: {size:,} bytes", says, partial(given, command, name, content))
        for command, name, most, says in FILES
        for size, content in [(8 * GIB, 8 * GIB), *([(most + 1, lambda most=most: "a" * (most + 1))] if most else [])]
    ),
    *(Case(f"terret {command}: 8 GiB of input", says, partial(piped, command)) for command, says in PIPED),
    *(
        Case(
            f"terret {command.removesuffix(BOARD)}: nested {name}",
            "nested|depth",
            partial(given, command, name, text),
        )
        for command, name, text in NESTED
    ),
    Case(
        "terret tasks submit: YAML aliases",
        "aliases",
        partial(given, "tasks submit --file FILE", "a.yaml", expanding_tasks),
    ),
    Case("terret atlas verify: a zip that expands to 1 GiB", "60 MiB", expanding_edition),
    Case("config.toml: 8 GiB", "4 MiB", partial(settings, lambda: 8 * GIB)),
    Case("config.toml: nested", "nested", partial(settings, lambda: "a = " + "[" * 100_000)),
    Case("config.toml: a key of 30,000 parts", "nested", partial(settings, lambda: "a" + ".a" * 30_000 + " = 1")),
]
