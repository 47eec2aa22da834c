"""What a trial's run may do: all that stays in the sandbox and that the user's rules let go unasked, and no more."""

from collections.abc import Awaitable, Callable

from terret.agent_runtime.store.leases import TrialLease
from terret.v1.approvals_pb2 import VERDICT_DENY, CheckCallRequest, CheckCallResponse


async def check_in_trial(
    check: CheckCallRequest,
    trial: TrialLease,
    ask: Callable[[CheckCallRequest, type[CheckCallResponse]], Awaitable[CheckCallResponse]],
) -> CheckCallResponse:
    intent = check.intent
    wider = intent.opens or intent.network or intent.git_write or intent.read_paths or intent.write_paths
    if wider or intent.outside or intent.secret or intent.unsandboxed:
        # The approval service is not asked, so no rule and no remembered approval can grant it.
        reason = "This run has only the usual sandbox, and nobody to ask for more. Do what you can without it."
        return CheckCallResponse(verdict=VERDICT_DENY, reason=reason)
    check.session_id, check.workspace_id, check.no_person = trial.session_id, trial.workspace_id, True
    return await ask(check, CheckCallResponse)
