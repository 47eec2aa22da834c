"""A request for a model, with the settings and the conversation taken into account."""

from dataclasses import dataclass

from terret.foundation.settings import Routing
from terret.router.choice.classify import Task
from terret.v1.models_pb2 import ChooseModelRequest


@dataclass(frozen=True)
class Ask:
    request: ChooseModelRequest
    task: Task
    follow_up: bool
    preference: str
    settings: Routing
