"""A request for a model, with the settings and the conversation taken into account."""

from dataclasses import dataclass

from terret.foundation.settings.models import Routing
from terret.router.choice.classify import Task
from terret.router.overlay.rules import Work
from terret.v1.models_pb2 import ChooseModelRequest


@dataclass(frozen=True)
class Ask:
    request: ChooseModelRequest
    task: Task
    follow_up: bool
    preference: str
    settings: Routing
    work: Work
    # Profiles that rest on local-only work are left out.
    public: bool

    @property
    def falling_back(self) -> bool:
        """A turn that has had a failure may later move for another cause."""
        return any(self.request.previous.model in ("", each.model) for each in self.request.failed)
