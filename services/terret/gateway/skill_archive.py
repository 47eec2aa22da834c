"""A skill's folder as one file, which is all that a browser can save."""

import asyncio
import io
import stat
import time
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.skill_archive_pb2 import ArchiveSkillRequest, SkillArchive
from terret.v1.skills_pb2 import ExportSkillRequest, ExportSkillResponse


async def archive_skill(peers: Peers, request: ArchiveSkillRequest, caller: Caller) -> SkillArchive:
    export = ExportSkillRequest(skill=request.skill, workspace_id=request.workspace_id, version=request.version)
    skill = await peers.call(export, ExportSkillResponse, caller)
    return SkillArchive(file_name=f"{skill.folder}.zip", data=await asyncio.to_thread(_zipped, skill))


def _zipped(skill: ExportSkillResponse) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for file in skill.files:
            entry = ZipInfo(f"{skill.folder}/{file.path}", time.localtime()[:6])
            entry.external_attr = (stat.S_IFREG | (0o755 if file.executable else 0o644)) << 16
            archive.writestr(entry, file.data, ZIP_DEFLATED)
    return buffer.getvalue()
