"""The chat's status line."""

from rich.text import Text

from terret.cli.conversation import Conversation
from terret.cli.lines import clip
from terret.cli.options import ModeName
from terret.cli.text import cost, one_line, round_tokens

_MODE_STYLES = {ModeName.ACCEPT_EDITS: "green", ModeName.ACCEPT_ALL: "bold red", ModeName.PLAN: "magenta"}
_NEARLY_FULL = 0.8


def status_line(conversation: Conversation, mode: ModeName, width: int) -> Text:
    """Where it is narrow, the wording shrinks first, and then the model's name."""
    named = "" if conversation.model == "auto" else conversation.model
    model = one_line(named or conversation.session.model or "auto")
    rest = _figures(conversation, mode, brief=False)
    if len(model) + rest.cell_len + 2 > width:
        model, rest = model.partition("/")[2] or model, _figures(conversation, mode, brief=True)
    return clip(Text.assemble("  ", clip(Text(model, "dim"), width - rest.cell_len - 2), rest), width)


def _figures(conversation: Conversation, mode: ModeName, *, brief: bool) -> Text:
    session = conversation.session
    parts = [(str(mode), _MODE_STYLES.get(mode, "dim"))]
    if conversation.local_only:
        parts.append(("local" if brief else "local only", "dim"))
    if conversation.factual:
        parts.append(("factual", "dim"))
    if session.context:
        share = session.context_used / session.context
        used = "<1%" if 0 < share < 0.01 else f"{'~' if session.estimated else ''}{share:.0%}"
        text = used if brief else f"context {used} of {round_tokens(session.context)}"
        parts.append((text, "yellow" if share >= _NEARLY_FULL else "dim"))
    if session.context_used or session.cost_usd:
        spent = cost(session)
        parts.append((spent.replace("price unknown", "$?").replace(" unpriced calls", "?") if brief else spent, "dim"))
    return Text.assemble(*(piece for part in parts for piece in ((" · ", "dim"), part)))
