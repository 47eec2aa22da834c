"""The RPCs of editions."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial

import orjson

from terret.foundation.db import page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.foundation.paging import bad_cursor, cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.scientia_atlas.editions import manifest, store
from terret.scientia_atlas.editions.press import Press, providers_in
from terret.scientia_atlas.editions.verify import verify
from terret.scientia_atlas.editions.withholding import refuse_if_withheld
from terret.scientia_atlas.gate.gate import weigh
from terret.scientia_atlas.turns import Turns
from terret.v1 import editions_pb2 as pb
from terret.v1.atlas_gate_parts_pb2 import GateResult, Manuscript
from terret.v1.options_pb2 import ROLE_ADMIN

_MOST_REPLIES = 100
_REPLY_CHARACTERS = {"author": 200, "text": 10_000, "url": 500}


@dataclass(frozen=True)
class EditionHandlers:
    press: Press
    weighing: Turns = field(default_factory=Turns)
    verifying: Turns = field(default_factory=Turns)
    zipping: Turns = field(default_factory=Turns)

    def table(self) -> Handlers:
        return {
            pb.ListEditionsRequest: self._list,
            pb.GetEditionRequest: self._get,
            pb.MakeEditionRequest: self._make,
            pb.EditEditionRequest: self._edit,
            pb.AddEditionReplyRequest: self._add_reply,
            pb.RemoveEditionReplyRequest: self._remove_reply,
            pb.GetEditionFileRequest: self._file,
            pb.VerifyEditionRequest: self._verify,
            pb.WeighEditionRequest: self._weigh,
        }

    async def _list(self, request: pb.ListEditionsRequest, _: Caller) -> pb.ListEditionsResponse:
        if request.cursor and not is_id(request.cursor):
            raise bad_cursor()
        size = page_size(request.limit)
        found = await store.list_editions(self.press.pool, request.kind, request.cursor, size + 1)
        cursor = cursor_after(found, size, lambda last: last.edition_id)
        return pb.ListEditionsResponse(editions=found[:size], next_cursor=cursor)

    async def _get(self, request: pb.GetEditionRequest, caller: Caller) -> pb.AtlasEdition:
        return await self._shown(await store.get_edition(self.press.pool, request.edition_id), caller)

    async def _shown(self, edition: pb.AtlasEdition, caller: Caller) -> pb.AtlasEdition:
        if caller.role >= ROLE_ADMIN and edition.front.citations:
            edition.front.CopyFrom((await store.load_manuscript(self.press.pool, edition.digest)).front)
        return edition

    async def _make(self, request: pb.MakeEditionRequest, caller: Caller) -> pb.AtlasEdition:
        kind = request.kind or pb.EDITION_KIND_DRAFT
        if kind not in pb.EditionKind.values():
            raise TerretError(Kind.INVALID, "kind must be snapshot, draft or candidate.")
        made = await self.press.make(
            kind, caller.owner, models={*request.models}, title=request.title, like=request.like
        )
        return await self._shown(made, caller)

    async def _edit(self, request: pb.EditEditionRequest, caller: Caller) -> pb.AtlasEdition:
        fields = request.front.DESCRIPTOR.fields_by_name
        if {*request.clear} - {*fields}:
            raise TerretError(Kind.INVALID, f"clear takes only these: {', '.join(fields)}.")

        def change(_: pb.EditionData, manuscript: Manuscript) -> None:
            cited = [each.source for each in manuscript.front.citations]
            for name in {*request.clear, *(each.name for each, _ in request.front.ListFields())}:
                manuscript.front.ClearField(name)
            manuscript.front.MergeFrom(request.front)
            if not manuscript.front.title.strip():
                raise TerretError(Kind.INVALID, "An edition needs a title.")
            # Citations are looked up in the library of whoever gave them.
            if cited != [each.source for each in manuscript.front.citations]:
                manuscript.owner = caller.owner

        return await self._shown(await self.press.revise(request.edition_id, caller.owner, change), caller)

    async def _add_reply(self, request: pb.AddEditionReplyRequest, caller: Caller) -> pb.AtlasEdition:
        reply = pb.EditionReply(provider=request.provider, disputes=request.disputes)
        for name, most in _REPLY_CHARACTERS.items():
            setattr(reply, name, text := getattr(request, name).replace("\r\n", "\n").strip())
            if len(text) > most or "\0" in text:
                raise TerretError(Kind.INVALID, f"A reply's {name} has no NUL and at most {most:,} characters.")
        if not reply.author or not reply.text:
            raise TerretError(Kind.INVALID, "A reply needs its text, and the author who gave it for the provider.")
        if reply.url and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", reply.url):
            raise TerretError(Kind.INVALID, "url must start with http:// or https://, and have no password.")
        words = orjson.dumps([reply.provider, reply.author, reply.text, reply.url, reply.disputes])
        reply.reply_id = manifest.sha3(words)[:12]
        reply.recorded_at.GetCurrentTime()

        def change(data: pb.EditionData, _: Manuscript) -> None:
            if reply.provider not in (providers := providers_in(data)):
                raise TerretError(Kind.INVALID, f"This edition's providers are: {', '.join(sorted(providers))}.")
            if all(each.reply_id != reply.reply_id for each in data.edition.replies):
                if len(data.edition.replies) >= _MOST_REPLIES:
                    raise TerretError(Kind.TOO_LARGE, f"An edition has at most {_MOST_REPLIES} replies.")
                data.edition.replies.append(reply)

        return await self._shown(await self.press.revise(request.edition_id, caller.owner, change), caller)

    async def _remove_reply(self, request: pb.RemoveEditionReplyRequest, caller: Caller) -> pb.AtlasEdition:
        def change(data: pb.EditionData, _: Manuscript) -> None:
            if request.reply_id not in (ids := [each.reply_id for each in data.edition.replies]):
                raise TerretError(Kind.NOT_FOUND, "This edition has no such reply.")
            del data.edition.replies[ids.index(request.reply_id)]

        return await self._shown(await self.press.revise(request.edition_id, caller.owner, change), caller)

    async def _file(self, request: pb.GetEditionFileRequest, _: Caller) -> pb.EditionFile:
        edition, pool = await store.get_revision(self.press.pool, request.edition_id), self.press.pool
        await refuse_if_withheld(pool, edition.edition_id)
        if request.name == manifest.ARCHIVE:
            data = await self.zipping.take(edition.digest, partial(self._zipped, edition.digest))
        elif request.name in (names := [each.name for each in edition.files]):
            data = await store.load_file(pool, edition.digest, request.name)
        else:
            listed = ", ".join([*names, manifest.ARCHIVE])
            raise TerretError(Kind.NOT_FOUND, f"An edition has no such file. Its files are: {listed}.")
        file = manifest.describe(request.name, data)
        file.data = data
        return file

    async def _zipped(self, digest: str) -> bytes:
        return await asyncio.to_thread(manifest.zipped, await store.load_files(self.press.pool, digest))

    async def _verify(self, request: pb.VerifyEditionRequest, _: Caller) -> pb.EditionVerification:
        edition = await store.get_revision(self.press.pool, request.edition_id)
        return await self.verifying.take(edition.digest, partial(self._verified, edition))

    async def _verified(self, edition: pb.AtlasEdition) -> pb.EditionVerification:
        result = await self.press.aside(partial(verify, await store.load_files(self.press.pool, edition.digest)))
        if result.digest != edition.digest:
            result.verified = result.checks[0].passed = False
            result.checks[0].details[:] = [f"Its SHA3-256 is not the edition's digest, {edition.digest}."]
        return result

    async def _weigh(self, request: pb.WeighEditionRequest, _: Caller) -> GateResult:
        edition = await store.get_edition(self.press.pool, request.edition_id)
        if edition.kind == pb.EDITION_KIND_SNAPSHOT:
            raise TerretError(Kind.CONFLICT, "A snapshot is only a record. The gate weighs drafts and candidates.")
        manuscript = await store.load_manuscript(self.press.pool, edition.digest)
        work = partial(weigh, self.press.pool, self.press.peers, manuscript, request.venue)
        return await self.weighing.take((edition.digest, request.venue), work)
