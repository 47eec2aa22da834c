"""What the team's chat is told, in one body that Slack, Mattermost and Discord all show, and its signature.

A single request is `approval.waiting`. Anything else is `interruption.waiting`, whose `needs` each have a kind, an id
and `local_only`.

Slack and Mattermost show `text`, and Discord `content`. For a local-only session, a message has neither the rule nor
the call. A quotation has look-alikes for what could end its block, mention someone or make a link, and `data.call` has
it exactly.
"""

import base64
import hmac
import re
from datetime import UTC, datetime
from typing import Any

import orjson

from terret.approval.attention.reading import summary
from terret.foundation.codec import enum_name
from terret.v1.approvals_pb2 import Approval
from terret.v1.attention_pb2 import Interruption, Need, NeedKind

# Two quotations and the rest stay under Discord's 2,000 characters, even if each takes two UTF-16 units.
_QUOTED_CHARACTERS = 350
_CALLS_QUOTED = 2
_SUPPRESS_EMBEDS = 1 << 2
# The three chats share no way to escape, and some act on these even in a code block. So look-alikes stand in.
_LOOK_ALIKES = str.maketrans("`<>&@", "\uff40\uff1c\uff1e\uff06\uff20")
_WHOM = ("its requester", "an approver", "two approvers")


def about_request(approval: Approval, *, base_url: str, local_only: bool, show_call: bool) -> bytes:
    """The channel may hold people who could not open the request, so by default it gets no word that a model wrote."""
    approvers, approval_id = approval.assessment.approvers, approval.approval_id
    link = base_url and f"{base_url.rstrip('/')}/approvals/{approval_id}"
    data: dict[str, Any] = {"approval_id": approval_id, "requester": approval.requester, "approvers": approvers}
    data |= {"url": link, "local_only": local_only}
    lines = [f"A request from `{approval.requester}` waits for {_WHOM[approvers]}."]
    if approval.team_rule and not local_only:
        data["rule"] = approval.team_rule
        lines += ["The team rule:", _quoted(approval.team_rule.replace("`", ""))]
    if show_call and approvers and not local_only:
        data["call"] = approval.intent.command or approval.intent.summary
        lines += ["It asks for:", _quoted(data["call"])]
    lines.append(f"Read it and decide: {link or f'`terret approvals show {approval_id}`'}")
    return _body("approval.waiting", approval.created_at.ToDatetime(UTC), "\n".join(lines), data)


def about_batch(interruption: Interruption, waiting: list[Need], *, base_url: str, show_calls: bool) -> bytes:
    """Like a request's, it has no word that a model wrote, such as a question or an agent's name, unless told to."""
    link, whom = base_url and f"{base_url.rstrip('/')}/approvals", "approvers" if interruption.for_approvers else "them"
    lines = [f"From `{interruption.requester}`, waiting for {whom}: {summary(waiting)}."]
    items: list[dict[str, Any]] = []
    for need in waiting:
        ids = {"approval_id": need.approval_id} if need.approval_id else {"need_id": need.need_id}
        items.append({"kind": enum_name(NeedKind, need.kind), **ids, "local_only": need.local_only})
        if show_calls and interruption.for_approvers and not need.local_only:
            items[-1]["call"] = need.text
    if calls := [item["call"] for item in items if "call" in item][:_CALLS_QUOTED]:
        lines += ["They ask for:" if len(calls) == len(items) else "Among them:", *map(_quoted, calls)]
    lines.append(f"Read and decide: {link or '`terret approvals watch`'}")
    data = {"interruption_id": interruption.interruption_id, "requester": interruption.requester, "url": link}
    moment = interruption.created_at.ToDatetime(UTC)
    return _body("interruption.waiting", moment, "\n".join(lines), data | {"needs": items})


def about_test(admin: str) -> bytes:
    text = f"A test from Terret, sent by `{admin}`. Requests that wait for approval will show here."
    return _body("webhook.test", datetime.now(UTC), text, {})


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    """As Standard Webhooks has it."""
    signed = f"{message_id}.{timestamp}.".encode() + body
    return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"


def _body(event: str, moment: datetime, text: str, data: dict[str, Any]) -> bytes:
    # The event is not under `type`, which Mattermost would take for the post's and refuse.
    ours = {"event": event, "timestamp": moment, "data": data}
    slack = {"text": text, "unfurl_links": False}
    discord = {"content": text, "allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}
    return orjson.dumps(ours | slack | discord)


def _quoted(text: str) -> str:
    """One line in a code block, with nothing in it that could close the block, mention someone or be a link."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[: _QUOTED_CHARACTERS + 1])
    shown = line[:_QUOTED_CHARACTERS].translate(_LOOK_ALIKES)
    shown = re.sub(r"(?<=\w)\.(?=\w)", "\u2024", re.sub(r":(?=\S)", "\uff1a", shown))
    return f"```\n{shown}\n```" + "\n(It goes on.)" * (len(line) > _QUOTED_CHARACTERS)
