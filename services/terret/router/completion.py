"""The Complete RPC."""

from dataclasses import dataclass

from terret.foundation.rpc import Handlers
from terret.router.calls import Calls
from terret.router.choice.chooser import Chooser
from terret.v1.models_pb2 import CompleteRequest


@dataclass(frozen=True)
class Completions:
    chooser: Chooser
    calls: Calls

    def table(self) -> Handlers:
        return {CompleteRequest: self.calls.generate}
