"""`terret chat`."""

import asyncio
import os
import re
import secrets
import signal
import sys
import time
from collections.abc import Awaitable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.keys import Keys
from rich.text import Text

from terret.cli import one_turn
from terret.cli.background import commands_of
from terret.cli.blocks import away_line
from terret.cli.chat_turn import ChatTurn
from terret.cli.completion import ChatCompleter
from terret.cli.composer import Composer
from terret.cli.connection import start_and_connect, stored_events, team_url
from terret.cli.conversation import Conversation
from terret.cli.lines import Lines, clip, paragraph
from terret.cli.listing import remark
from terret.cli.options import ModeName, Options
from terret.cli.proposal_news import ProposalNews
from terret.cli.readable import progress
from terret.cli.screen import Screen
from terret.cli.skill_sync import sync_home
from terret.cli.slash import own, table
from terret.cli.slash.desk import Desk
from terret.cli.slash.settings import load_models, load_modes
from terret.cli.slash.skill_use import load_names
from terret.cli.slash.skills import ask_for_trust
from terret.cli.status import status_line
from terret.cli.terminal import Terminal, find_terminal
from terret.cli.text import count, explain, one_line
from terret.cli.transcript import Transcript
from terret.cli.turn import Source, first_of, persist
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RunFinished
from terret.v1.runs_pb2 import Run

_PLAN_CHOICES = [("y", "Yes, and ask before each change"), ("e", "Yes, and accept edits"), ("n", "No, keep planning")]
_PLAN_MODES = {"y": ModeName.ASK, "e": ModeName.ACCEPT_EDITS, "n": ModeName.PLAN}
_PLAN_ACCEPTED = "I accept the plan. Carry it out."
# Shift-Tab never reaches accept-all, which should be chosen on purpose.
_NEXT_MODE = {ModeName.ASK: ModeName.ACCEPT_EDITS, ModeName.ACCEPT_EDITS: ModeName.PLAN}
# After a turn this long, the user may be looking elsewhere.
_BELL_SECONDS = 10
_EXIT_SECONDS = 2
_PROPOSAL_SECONDS = 30


async def chat(options: Options, prompt: str, piped: str) -> int:
    terminal = find_terminal()
    if terminal is None or not sys.stdout.isatty():
        if prompt:
            return await one_turn.run(options, prompt, piped, as_json=False)
        async with await start_and_connect():
            raise TerretError(Kind.INVALID, "The chat needs a terminal. Without one, use `terret run PROMPT`.")
    async with await start_and_connect() as client:
        conversation = await Conversation.open(client, options)
        conversation.piped = piped
        await sync_home(client)
        window = Chat(conversation, terminal)
        await window.screen.run(window.converse(prompt))
        await _tell_of_background(conversation)
    if session_id := conversation.session.session_id:
        going = "The run goes on without you. " if window.left_running else ""
        remark(f"\n{going}To come back: terret chat --session {session_id}")
    return 0


async def _tell_of_background(conversation: Conversation) -> None:
    # Leaving must be quick, even while Terret is away.
    with suppress(TerretError, TimeoutError):
        session_id = conversation.session_id
        commands = await asyncio.wait_for(commands_of(conversation.client, session_id), 1)
        if running := sum(each.running for each in commands):
            remark(
                f"\nStill running: {count(running, 'background command')}. To stop: terret background stop {session_id}"
            )


class Chat:
    def __init__(self, conversation: Conversation, terminal: Terminal) -> None:
        self._conversation = conversation
        self._current: ChatTurn | None = None
        self._command: asyncio.Task[None] | None = None
        # A run that the chat lost sight of, which may still be going.
        self._lost_run = ""
        self._exit_until = 0.0
        self._trust_settled = asyncio.Event()
        self._proposals = ProposalNews(conversation.client)

        folder = None if team_url() else Path(conversation.workspace.path)
        completer = ChatCompleter(
            lambda: table.MEANINGS | own.meanings(self._desk), lambda name: table.arguments(self._desk, name), folder
        )
        self._composer = Composer(
            ThreadedCompleter(completer), self._placeholder, lambda: self.screen.ansi([self._status()])
        )
        self.screen: Screen = Screen(terminal, self._interrupt, self._composer)
        self.screen.view = self._view
        self._transcript = Transcript(self.screen, expand_hint="ctrl-o shows them")
        self._desk: Desk = Desk(conversation, self._transcript, self.screen.asking)
        self._bind_keys()

    @property
    def left_running(self) -> bool:
        return bool(self._lost_run)

    async def converse(self, prompt: str) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        self._greet()
        await first_of(self._take_messages(prompt), self._warm_up())

    async def _warm_up(self) -> None:
        with suppress(TerretError):
            await asyncio.gather(load_modes(self._desk), load_models(self._desk), own.load(self._desk))
            await self._trust_settled.wait()
            await load_names(self._desk)
        await asyncio.Future()

    async def _take_messages(self, prompt: str) -> None:
        await self._interruptibly(ask_for_trust(self._desk))
        self._trust_settled.set()
        if named := self._conversation.skills:
            self._conversation.skills = []
            await self._interruptibly(self._conversation.use_skills(named))
        if named and not self._conversation.skills:
            # The prompt was not meant to go without them.
            self._composer.restore(prompt)
            prompt = ""
        if prompt and self._conversation.unfinished:
            self._composer.queued.append(prompt)
            prompt = ""
        await self._guarded(self._show_recent())
        if prompt:
            await self._guarded(self._send(prompt))
        while True:
            message = await first_of(self._composer.take(), self._tell_of_proposals())
            if await table.is_message(self._desk, message):
                await self._guarded(self._send(message))
            else:
                session_id = self._conversation.session.session_id
                await self._interruptibly(self._obey(message))
                if session_id != self._conversation.session.session_id:
                    self._lost_run = ""
                await self._guarded(self._show_recent())
                if message := self._desk.to_send:
                    self._desk.to_send = ""
                    await self._guarded(self._send(message))

    async def _tell_of_proposals(self) -> NoReturn:
        """Only between turns, so that it never comes between a run and its requests."""
        while True:
            if news := await self._proposals.fetch():
                self._transcript.note(news)
            await asyncio.sleep(_PROPOSAL_SECONDS)

    async def _obey(self, message: str) -> None:
        command = table.parse(message)
        assert command
        if command[0] == "/exit":
            self.screen.leave()
            await asyncio.Future()
        self._transcript.prompt(message)
        await table.run(self._desk, *command)

    async def _obey_at_once(self) -> None:
        while True:
            await self._guarded(self._obey(await self._composer.take(table.first_at_once)))

    async def _guarded(self, work: Awaitable[object]) -> None:
        """No error ends the chat."""
        try:
            await work
        except Exception as error:
            if os.environ.get("TERRET_DEBUG") and not isinstance(error, TerretError):
                raise
            self._transcript.error(explain(error))
            self._composer.unqueue()
        self.screen.app.invalidate()

    async def _interruptibly(self, work: Awaitable[object]) -> None:
        command = self._command = asyncio.create_task(self._guarded(work))
        try:
            await asyncio.wait([command])
        finally:
            command.cancel()
            self._command = None

    def _greet(self) -> None:
        path, home = self._conversation.workspace.path, str(Path.home())
        place = f"{path} on {team_url()}" if team_url() else re.sub(f"^{re.escape(home)}(?=/|$)", "~", path)
        title = Text.assemble(("Terret", "bold cyan"), (f" {version('terret')}", "dim"))
        self._transcript.show([title, *paragraph(place, self.screen.width, "dim")])

    async def _show_recent(self) -> None:
        conversation = self._conversation
        if conversation.more_runs:
            self._transcript.note(f"Earlier turns: terret runs list --session {conversation.session.session_id}")
        runs, conversation.recent, conversation.more_runs = conversation.recent, [], False
        for run in reversed(runs):
            if run.HasField("finished_at"):
                async for event in stored_events(conversation.client, run.run_id):
                    self._transcript.add(event)
            else:
                await self._follow(run.run_id)

    async def _send(self, prompt: str) -> None:
        async def start() -> Run:
            key = secrets.token_urlsafe(16)
            try:
                return await persist(lambda: self._conversation.start(prompt, key=key))
            except BaseException:
                self._composer.unqueue()
                research, self._conversation.research = self._conversation.research, False
                self._composer.restore(f"/research {prompt}" if research else prompt)
                raise

        if self._lost_run:
            self._composer.queued.insert(0, prompt)
        await self._follow(self._lost_run or start)

    async def _follow(self, source: Source) -> None:
        """Goes on to the next run where a message that was meant to steer began one."""
        while True:
            current = ChatTurn(self._conversation, self._composer, self._transcript, self.screen)
            finished = await self._attend(current, source)
            await self._interruptibly(current.steering.settle())
            if not current.steering.next_run:
                break
            source = current.steering.next_run.run_id
        turn = current.turn
        if finished is None:
            self._transcript.note(turn.parting(), "yellow", "! ")
        completed = finished is not None and finished.status == RUN_STATUS_COMPLETED and not turn.stopping
        if not completed:
            self._composer.unqueue()
        if finished:
            await self._interruptibly(self._conversation.refresh())
        if completed and current.converses and current.mode == ModeName.PLAN and not self._composer.queued:
            await self._interruptibly(self._offer_plan())
        elif not (turn.stopping or self._composer.queued) and time.monotonic() - turn.since > _BELL_SECONDS:
            self.screen.app.output.bell()

    async def _attend(self, current: ChatTurn, source: Source) -> RunFinished | None:
        self._current, finished = current, None
        try:
            finished = await first_of(current.follow(source), self._obey_at_once())
        except TerretError:
            # Such as a run that was deleted, which cannot be taken up again.
            current.turn.run_id = ""
            raise
        finally:
            self._current, self._lost_run = None, "" if finished else current.turn.run_id
            self._transcript.abandon()
        return finished

    async def _offer_plan(self) -> None:
        if await load_modes(self._desk) == ModeName.PLAN:
            return
        choices = [choice for choice in _PLAN_CHOICES if _PLAN_MODES[choice[0]] not in self._desk.barred_modes]
        choice = await self.screen.asking.choose("Carry out this plan?", choices)
        self._conversation.mode = _PLAN_MODES[choice]
        if choice != "n":
            self._composer.queued.insert(0, _PLAN_ACCEPTED)

    def _interrupt(self) -> None:
        if self._current:
            self._current.turn.interrupt()
        elif self._command:
            self._command.cancel()
        elif self._composer.drafting:
            self._composer.discard()
        elif time.monotonic() < self._exit_until:
            self.screen.leave()
        else:
            self._exit_until = time.monotonic() + _EXIT_SECONDS
            asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.screen.app.invalidate)

    def _bind_keys(self) -> None:
        keys, draft = self._composer.keys, self._composer.draft
        busy = Condition(lambda: bool(self._command or (self._current and not self._current.turn.stopping)))
        keys.add("escape", filter=busy)(lambda _: self._interrupt())
        # An Alt key that means nothing here must not count as Escape.
        keys.add("escape", Keys.Any, filter=busy)(lambda _: None)
        keys.add("escape", filter=Condition(lambda: bool(draft.complete_state)))(lambda _: draft.cancel_completion())
        keys.add("c-o")(lambda _: self._transcript.expand())
        keys.add("c-d", filter=Condition(lambda: not (draft.text or self.screen.app.current_buffer.text)))(
            lambda _: self.screen.leave()
        )
        keys.add("up", filter=Condition(lambda: bool(self._composer.queued) and not draft.text))(
            lambda _: self._composer.unqueue()
        )

        @keys.add("s-tab", filter=Condition(lambda: not (draft.complete_state or self._current)))
        def next_mode(_: object) -> None:
            mode = _NEXT_MODE.get(self._conversation.mode, ModeName.ASK)
            self._conversation.mode = ModeName.PLAN if mode in self._desk.barred_modes else mode

    def _view(self) -> Lines:
        if self._current is None:
            return away_line(self._conversation.client, self.screen.width) if self._command else []
        lines = progress(self._transcript, self._current.turn, self.screen.asking.active, self._current.steering.sent)
        for message in self._composer.queued:
            lines.append(clip(Text(f"  next: {one_line(message[:500])}", "dim"), self.screen.width))
        return lines

    def _placeholder(self) -> str:
        if self._current:
            return "↑ edits what is next" if self._composer.queued else "Type to steer" * self._current.converses
        return "" if self._conversation.session.session_id else "Describe a task, or /help"

    def _status(self) -> Text:
        if time.monotonic() < self._exit_until:
            return Text("  Press ctrl-c again to leave", "yellow")
        return status_line(
            self._conversation, self._current.mode if self._current else self._conversation.mode, self.screen.width
        )
