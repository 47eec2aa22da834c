"""Every NATS subject. contracts/subjects.json is the reviewed copy, and a test compares the two."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from google.protobuf.message import Message

from terret.v1.approvals_pb2 import DecisionRef
from terret.v1.events_pb2 import Event
from terret.v1.feed_pb2 import Changed
from terret.v1.identity_pb2 import AccessChanged
from terret.v1.runs_pb2 import RunRef
from terret.v1.system_pb2 import Presence, RollCall

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Subject(Generic[M]):
    name: str
    payload: type[M]
    # On JetStream, where one replica of each consumer gets it. Otherwise on core NATS, for all who listen.
    durable: bool = False

    def of(self, owner: str = "*", run_id: str = "*", local_only: bool | None = None) -> str:
        """The subject for one message, or with wildcards for those that are left out."""
        label = {True: "local", False: "open", None: "*"}[local_only]
        return f"{self.name}.{owner}.{label}.{run_id}"


RUN_EVENT = Subject("terret.run.event", Event)
RUN_READY = Subject("terret.run.ready", RunRef, durable=True)
RUN_INBOX = Subject("terret.run.inbox", RunRef)
RUN_WATCHED = Subject("terret.run.watched", RunRef)
RUN_CHANGED = Subject("terret.run.changed", RunRef)
TASKS_CHANGED = Subject("terret.task.changed", Changed)
APPROVAL_DECIDED = Subject("terret.approval.decided", DecisionRef, durable=True)
PROPOSAL_CHANGED = Subject("terret.approval.proposal", DecisionRef)
REQUEST_CHANGED = Subject("terret.approval.changed", DecisionRef)
ATTENTION_CHANGED = Subject("terret.attention.changed", Changed)
RUN_FACT = Subject("terret.run.fact", RunRef, durable=True)
CALL_FACT = Subject("terret.call.fact", Changed, durable=True)
PROFILE_LEARNED = Subject("terret.profile.learned", Changed)
CHANGED = Subject("terret.changed", Changed)
ACCESS_CHANGED = Subject("terret.access.changed", AccessChanged)
ROLL_CALL = Subject("terret.system.call", RollCall)
PRESENCE = Subject("terret.system.presence", Presence)

# In place of an owner, for what all users see. No user has this name.
EVERYONE = "-"
