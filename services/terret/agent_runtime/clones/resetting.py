"""Takes out of a clone what a check has written in it."""

import os
import uuid

from terret.agent_runtime.clones import contents, merging, place, writing
from terret.agent_runtime.clones.contents import BULKY
from terret.agent_runtime.clones.folders import folder_of
from terret.agent_runtime.undo import restoring
from terret.agent_runtime.undo.reading import TOO_LARGE
from terret.agent_runtime.undo.states import Change
from terret.agent_runtime.undo.threads import in_thread
from terret.agent_runtime.workspace.disk import open_folder, remove_tree
from terret.foundation.db import Pool, through_outages


async def reset(pool: Pool, clone_id: str) -> None:
    """Puts the clone back as `update` left it. After a run, a merge, a resolution or a reset, it does nothing."""
    async with place.locked(pool, await place.find(pool, clone_id)) as clone:
        if not clone.row["updated"]:
            return
        now, store, trash = await merging.settled(clone), clone.store, folder_of(clone_id) / "trash"

        def plan(_: object) -> list[Change]:
            listed = contents.get(store, clone.row["updated"])
            then = {path: state for path, state in listed.items() if state != merging.UNREAD}
            unread = listed.keys() - then.keys()
            for path, why in list(now.unread.items()):
                if why in (BULKY, TOO_LARGE) and not contents.covering(unread, path):
                    # Moved first, since a path in the clone could become a link while it is being removed.
                    trash.mkdir(exist_ok=True)
                    parent, name = os.path.split(f"{clone.workspace.root}/{path}")
                    with open_folder(parent) as folder:
                        os.rename(name, trash / uuid.uuid4().hex, src_dir_fd=folder)
                    del now.unread[path]
            unread |= now.unread.keys()
            moves = contents.differences(clone.as_on_disk(now.files), clone.as_on_disk(then))
            return restoring.plan(clone.workspace, store, [m for m in moves if not contents.covering(unread, m.path)])[
                0
            ]

        changes = await in_thread(plan)
        await through_outages(lambda: writing.begin(pool, clone_id, "clone", changes, clone.row["base"]))
        await clone.reload()
        await writing.carry_out(pool, clone.row, clone.workspace.root)
        await remove_tree(trash)
