"""`terret skills try`, `trials` and `trial`."""

import asyncio
from pathlib import Path

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_list, remark
from terret.cli.skill_sync import sync_home
from terret.cli.text import dollars, plain
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST, MAX_MANIFEST_BYTES
from terret.foundation.skill_text import manifest_text
from terret.foundation.trial_report import render
from terret.v1 import trials_pb2 as pb

_LOOK_SECONDS = 0.5


async def try_skill(path: str, run_ids: list[str], budget_usd: float | None, as_json: bool) -> int:
    request = pb.StartTrialRequest(text=_read(Path(path)), run_ids=run_ids, budget_usd=budget_usd)
    async with connect() as client:
        await sync_home(client)
        trial = await client.call(request, pb.Trial)
        remark(f"Trying {trial.name}, for at most {dollars(trial.budget_usd)}.")
        remark(f"To stop it: terret skills trial {trial.trial_id} --cancel")
        trial = await _finished(client, trial)
    _print(trial, as_json)
    return int(trial.verdict in (pb.TRIAL_VERDICT_HARMS, pb.TRIAL_VERDICT_COULD_NOT_BE_TRIED))


def _read(path: Path) -> str:
    file = path / MANIFEST if path.is_dir() else path
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_MANIFEST_BYTES + 1)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{file} cannot be read: {error.strerror}.") from None
    return manifest_text(data)


async def _finished(client: Client, trial: pb.Trial) -> pb.Trial:
    while not trial.verdict:
        await asyncio.sleep(_LOOK_SECONDS)
        before, trial = trial.pairs, await client.call(pb.GetTrialRequest(trial_id=trial.trial_id), pb.Trial)
        if trial.pairs > before and not trial.verdict:
            remark(trial.summary)
    return trial


async def show_trial(trial_id: str, cancel: bool, as_json: bool) -> None:
    async with connect() as client:
        if cancel:
            trial = await _finished(client, await client.call(pb.CancelTrialRequest(trial_id=trial_id), pb.Trial))
        else:
            trial = await client.call(pb.GetTrialRequest(trial_id=trial_id), pb.Trial)
    _print(trial, as_json)


def _print(trial: pb.Trial, as_json: bool) -> None:
    if as_json:
        print_json(trial)
        return
    print(plain(render(trial)))
    if trial.pairs:
        remark("`terret runs show RUN` opens any of these runs.")


async def list_trials(limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        page = await client.call(pb.ListTrialsRequest(limit=limit, cursor=cursor), pb.ListTrialsResponse)
    rows = [
        [
            trial.trial_id,
            local_time(trial.created_at),
            trial.name,
            enum_name(pb.TrialVerdict, trial.verdict).replace("_", " ") if trial.verdict else "under way",
            str(trial.pairs),
            dollars(trial.cost_usd),
        ]
        for trial in page.trials
    ]
    header = ["TRIAL", "STARTED", "SKILL", "VERDICT", "TASKS", "COST"]
    print_list(page.trials, header, rows, "No trials.", page.next_cursor, as_json)
