"""What a run is told of the library.

A library that fits is listed whole, with whole descriptions. Of a larger one, the first message brings the five nearest
skills, and a later one brings two, and three more if they are close.
"""

import asyncio
import difflib
from collections.abc import Iterable, Sequence
from functools import partial

from terret.foundation import live_settings
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers, as_terret_error
from terret.foundation.tokens import estimate_tokens
from terret.skill.library.document import slug
from terret.skill.library.library import Library, Offered, Shelf, Viewer, no_skill
from terret.skill.reliability.reliability import Reliability
from terret.skill.retrieval.finder import Finder, Found
from terret.v1 import skill_disclosure_pb2 as pb
from terret.v1.skill_parts_pb2 import SkillRef

# A listing, or one turn's matches, takes at most this share of the model's window.
_WINDOW_SHARE = 0.1
_MATCHES = 5
# The first message brings all of them, so that the prompt's size does not depend on the library's. A later one, which
# may be no more than "go on", brings this many and those that are close.
_NEAREST = 2
_MATCH_CHARACTERS = 1024
# Less than a run waits, so that a slow or failing search does not cost it its pinned skills too.
_SEARCH_SECONDS = 3
_SUGGESTIONS = 3


class Discloser:
    def __init__(self, library: Library, finder: Finder, reliability: Reliability) -> None:
        self._library = library
        self._finder = finder
        self._reliability = reliability

    def table(self) -> Handlers:
        return {
            pb.DiscloseSkillsRequest: self.disclose,
            pb.LoadSkillsRequest: self.load,
            pb.MatchSkillsRequest: self.match,
            pb.FetchBundleRequest: self.fetch_bundle,
        }

    async def disclose(self, request: pb.DiscloseSkillsRequest, caller: Caller) -> pb.Disclosure:
        audience = request.audience
        viewer, hidden = _viewer(audience, caller), audience.hidden
        shelf = await self._library.shelf(viewer)
        named = [await self._resolve(viewer, shelf, name, hidden, by_user=True) for name in request.named]
        pinned = [skill for skill in shelf.by_name.values() if skill.pinned and skill.name != hidden]
        active = {name: skill for name in request.active if name != hidden and (skill := shelf.named(name))}
        answer = pb.Disclosure(
            total=len(shelf.by_name) - (hidden in shelf.by_name),
            whole=True,
            gone=sorted(name for name in {*request.active, *request.shown} if name == hidden or not shelf.named(name)),
            named=[skill.name for skill in named],
            pinned=[skill.name for skill in pinned],
        )
        guessed = await self._offer(request, viewer, shelf, answer) if answer.total else []
        for name, skill in (active | {skill.name: skill for skill in (*named, *pinned, *guessed)}).items():
            if request.active.get(name) != skill.digest:
                answer.contents.append(await self._library.content(skill.skill_id, skill.digest))
        return answer

    async def _offer(
        self, request: pb.DiscloseSkillsRequest, viewer: Viewer, shelf: Shelf, answer: pb.Disclosure
    ) -> list[Offered]:
        """Fills in the listing, the matches or the guess, and gives the skill that was guessed, if any."""
        audience, share = request.audience, int(request.window * _WINDOW_SHARE)
        flagging = self._reliability.failing(viewer, audience.model)
        if request.native_tools:
            listable = (skill for skill in shelf.by_name.values() if skill.name != audience.hidden)
            budget = min(live_settings.current().skills.listing_tokens, share)
            if len(whole := _within(budget, listable)) == answer.total:
                failing = await flagging
                answer.cards.extend(_card(skill, failing) for skill in whole)
                return []
        found, failing = await asyncio.gather(self._search(viewer, audience, request.query, _MATCHES, shelf), flagging)
        answer.whole, answer.problem = False, found.problem
        if request.native_tools:
            nearest = _NEAREST if request.shown else _MATCHES
            matches = [m.skill for place, m in enumerate(found.matches) if m.close or (m.relevance and place < nearest)]
            shown = _within(share, matches, _MATCH_CHARACTERS) or matches[:1]
            answer.cards.extend(_card(skill, failing, _MATCH_CHARACTERS) for skill in shown)
            return []
        close = [m.skill for m in found.matches if m.close and (m.skill.skill_id, m.skill.digest) not in failing]
        # The user has chosen already.
        if request.named or not close:
            return []
        answer.guessed = close[0].name
        return close[:1]

    async def load(self, request: pb.LoadSkillsRequest, caller: Caller) -> pb.LoadSkillsResponse:
        viewer = _viewer(request.audience, caller)
        shelf = await self._library.shelf(viewer)
        resolve = partial(
            self._resolve, viewer, shelf, hidden=request.audience.hidden, by_user=request.by_user, agent=caller.agent
        )
        skills = [await resolve(name) for name in request.names]
        return pb.LoadSkillsResponse(contents=[await self._library.content(s.skill_id, s.digest) for s in skills])

    async def match(self, request: pb.MatchSkillsRequest, caller: Caller) -> pb.MatchSkillsResponse:
        audience = request.audience
        viewer = _viewer(audience, caller)
        shelf = await self._library.shelf(viewer)
        found = await self._search(viewer, audience, request.query, request.limit, shelf)
        if found.problem and not found.matches:
            raise TerretError(Kind.UNAVAILABLE, found.problem)
        failing = await self._reliability.failing(viewer, audience.model)
        return pb.MatchSkillsResponse(
            cards=[_card(match.skill, failing, _MATCH_CHARACTERS) for match in found.matches],
            total=len(shelf.by_name) - (audience.hidden in shelf.by_name),
            problem=found.problem,
        )

    async def fetch_bundle(self, request: pb.FetchBundleRequest, caller: Caller) -> pb.FetchBundleResponse:
        entry = await self._library.find(_viewer(request.audience, caller), request.skill.skill_id)
        return pb.FetchBundleResponse(files=await self._library.files(entry.skill_id, request.skill.digest))

    async def _search(self, viewer: Viewer, audience: pb.SkillAudience, query: str, limit: int, shelf: Shelf) -> Found:
        if not query.strip():
            return Found([])
        search = self._finder.search(viewer, query, limit + bool(audience.hidden), audience.model, shelf=shelf)
        try:
            # It goes on, since it may be building the index that the next search needs.
            found = await asyncio.wait_for(asyncio.shield(search), _SEARCH_SECONDS)
        except TimeoutError:
            return Found([], f"The search for skills took over {_SEARCH_SECONDS} seconds, so it gave none.")
        except Exception as error:
            return Found([], f"Skills could not be searched. {as_terret_error(error).message}")
        return Found([match for match in found.matches if match.skill.name != audience.hidden][:limit], found.problem)

    async def _resolve(
        self, viewer: Viewer, shelf: Shelf, name: str, hidden: str, by_user: bool, agent: bool = False
    ) -> Offered:
        """Letter case and punctuation may differ, where that leaves only one skill."""
        usable = shelf.by_name | shelf.by_name_only if by_user and shelf.by_name_only else shelf.by_name
        if name != hidden and name in usable:
            return usable[name]
        if by_user and (why := await self._library.why_not(viewer, name, agent)) != no_skill(name).message:
            raise TerretError(Kind.NOT_FOUND, why)
        same, near = await asyncio.to_thread(_alike, name, [other for other in usable if other != hidden])
        if len(same) == 1:
            return usable[same[0]]
        if not near:
            words = name.replace("-", " ")
            found = await self._search(viewer, pb.SkillAudience(hidden=hidden), words, _SUGGESTIONS, shelf)
            near = [match.skill.name for match in found.matches if match.close]
        hint = f" Did you mean {' or '.join(near)}?" if near else " See `terret skills list`." * by_user
        raise TerretError(Kind.NOT_FOUND, f"There is no skill {name[:200]}.{hint}")


def _viewer(audience: pb.SkillAudience, caller: Caller) -> Viewer:
    return Viewer(caller.owner, audience.workspace_id, audience.local_only and not caller.agent)


def _alike(name: str, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names that differ only in spelling, and the nearest."""
    slugs: dict[str, list[str]] = {}
    for other in names:
        slugs.setdefault(slug(other), []).append(other)
    near = difflib.get_close_matches(slug(name), slugs, _SUGGESTIONS, cutoff=0.7)
    return slugs.get(slug(name), []), [other for each in near for other in slugs[each]][:_SUGGESTIONS]


def _card(skill: Offered, failing: set[tuple[str, str]], characters: int = 0) -> pb.SkillCard:
    return pb.SkillCard(
        skill=SkillRef(skill_id=skill.skill_id, digest=skill.digest, name=skill.name),
        description=_cut(skill.description, characters),
        failing=(skill.skill_id, skill.digest) in failing,
    )


def _cut(description: str, characters: int) -> str:
    return f"{description[:characters]}… [cut]" if 0 < characters < len(description) else description


def _within(tokens: int, skills: Iterable[Offered], characters: int = 0) -> list[Offered]:
    """The first of the skills whose cards fit."""
    fitting = []
    for skill in skills:
        if (tokens := tokens - estimate_tokens(f"- {skill.name}: {_cut(skill.description, characters)}\n")) < 0:
            break
        fitting.append(skill)
    return fitting
