"""`terret tasks submit`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from terret.cli.connection import start_and_connect, team_url
from terret.cli.conversation import find_workspace, read_image, shell_variables
from terret.cli.listing import print_json, remark
from terret.cli.piped import read_piped
from terret.cli.skill_sync import sync_home
from terret.cli.tasks import exit_status, follow, print_task, print_tasks
from terret.cli.text import one_line
from terret.foundation import codec
from terret.foundation.declarations import MAX_REQUEST_BYTES
from terret.foundation.errors import Kind, TerretError
from terret.v1.tasks_pb2 import SubmitTaskRequest, SubmitTasksRequest, SubmitTasksResponse

_LISTS = "after", "files", "agents", "skills", "images"


def batch_of(prompt: str, file: str, options: dict[str, Any], wait_for_input: bool) -> SubmitTasksRequest:
    """`options` has fields of a task, as in its JSON."""
    if not file:
        piped = read_piped(wait=wait_for_input or not prompt) or ""
        if not (prompt or piped.strip()):
            raise TerretError(Kind.INVALID, 'Give a prompt, as in `terret tasks submit "Fix the tests"`, or --file.')
        said = {"prompt": prompt, "input": piped} if prompt else {"prompt": piped.strip()}
        return SubmitTasksRequest(tasks=[_task(options | said, Path())])
    if prompt:
        raise TerretError(Kind.INVALID, "Give a prompt or --file, not both.")
    if "images" in options:
        options["images"] = [Path(name).expanduser().absolute() for name in options["images"]]
    batch = SubmitTasksRequest()
    for number, entry in enumerate(_entries(file), 1):
        try:
            fields = entry if isinstance(entry, dict) else {"prompt": entry}
            batch.tasks.append(_task(options | fields, Path(file).parent))
        except TerretError as error:
            raise TerretError(error.kind, f"{file}, task {number}: {error.message}") from None
    return batch


def _entries(file: str) -> list[Any]:
    import yaml

    from terret.foundation.front_matter import check_size

    def unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        for key, times in Counter(key for key, _ in pairs).items():
            if times > 1:
                raise TerretError(Kind.INVALID, f'{file}: a task has "{key}" twice. Is the start of the next missing?')
        return dict(pairs)

    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            node = super().compose_mapping_node(anchor)
            unique([(key.value, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)])
            return node

    form = "JSON" if file.lower().endswith(".json") else "YAML"
    try:
        with Path(file).expanduser().open("rb") as opened:
            data = opened.read(MAX_REQUEST_BYTES + 1)
        if len(data) > MAX_REQUEST_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"{file} is over {MAX_REQUEST_BYTES >> 20} MiB.")
        if form == "YAML":
            check_size(data, file, 2 * MAX_REQUEST_BYTES)
        # YAML refuses JSON's tabs, and misreads its escapes for emoji.
        loaded = json.loads(data, object_pairs_hook=unique) if form == "JSON" else yaml.load(data, Loader)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{file} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise TerretError(Kind.INVALID, f"{file} is nested too deeply.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise TerretError(Kind.INVALID, f"{file} is not valid {form}: {one_line(str(error))}") from None
    entries = loaded["tasks"] if isinstance(loaded, dict) and list(loaded) == ["tasks"] else loaded
    if not (isinstance(entries, list) and entries):
        raise TerretError(Kind.INVALID, f"{file} must hold a list of tasks, each with a prompt.")
    return entries


def _task(fields: dict[str, Any], folder: Path) -> SubmitTaskRequest:
    fields = {name: value for name, value in fields.items() if value is not None}
    for name in fields.keys() & _LISTS:
        given = fields[name] if isinstance(fields[name], list) else [fields[name]]
        fields[name] = [str(item) if isinstance(item, int | Path) else item for item in given]
    if isinstance(fields.get("name"), int):
        fields["name"] = str(fields["name"])
    images = fields.pop("images", [])
    task = codec.decode(SubmitTaskRequest, fields)
    task.images.extend(read_image(str(folder / Path(str(name)).expanduser())) for name in images)
    # A preference means nothing to a model that is named in the settings.
    task.model = task.model or ("auto" if task.preference else "")
    return task


async def submit(batch: SubmitTasksRequest, workspace: str | None, *, single: bool, wait: bool, as_json: bool) -> int:
    async with await start_and_connect() as client:
        batch.workspace_id = (await find_workspace(client, workspace, lend_shell=True)).workspace_id
        variables = {} if team_url() else shell_variables()
        for task in batch.tasks:
            task.environment.update(variables | dict(task.environment))
        await sync_home(client)
        tasks = list((await client.call(batch, SubmitTasksResponse)).tasks)
        if wait:
            tasks = await follow(client, tasks, as_json)
    if as_json:
        print_json(tasks[0] if single else tasks)
    elif not single:
        print_tasks(tasks)
    elif wait:
        print_task(tasks[0])
    else:
        print(tasks[0].task_id)
        remark(f"Queued. Follow it with `terret tasks show {tasks[0].task_id} --wait`.")
    return exit_status(tasks) if wait else 0
