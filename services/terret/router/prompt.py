"""Fits a request to one model: its tools, schema, options and history, less what the model cannot take.

An option that the model does not take is left out, and so is an image or a tool whose schema cannot be rewritten. Where
it cannot be held to a schema or made to call a tool, the system prompt asks for that. Each of these gives a warning.
Where it has no stop sequences, or makes several calls in place of one, the router cuts the reply itself.
"""

import hashlib
import re

from terret.router import emulation, history, schemas
from terret.router.conversations import Conversation
from terret.router.dialects.base import Prompt
from terret.router.entries import Entry
from terret.router.profiles import SAMPLING, Profile
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import GenerateRequest, ReplyOptions

_PLAIN_OPTIONS = (*sorted(SAMPLING), "seed", "reasoning_effort")
# The options that a provider's list names, by its word for each.
_LISTED_AS = {name: name for name in (*SAMPLING, "seed", "stop", "tool_choice")} | {
    "reasoning_effort": "reasoning",
    "json_mode": "response_format",
}
_GEMINI_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")


def model_profile(entry: Entry) -> Profile:
    """The provider's profile, with what is known of this model."""
    accepts = entry.listed.accepts
    unable = {
        "images": not entry.model.images,
        "schema": entry.schemas is False,
        "reasoning_effort": entry.listed.reasons is False,
    }
    return entry.endpoint.profile_for(entry.id).without(
        *entry.dialect.lacks,
        *(name for name, lacks in unable.items() if lacks),
        *(name for name, word in _LISTED_AS.items() if accepts and word not in accepts),
    )


def author(entry: Entry) -> str:
    """Marks provider data, which means nothing to another model or in another dialect."""
    return f"{entry.endpoint.provider.dialect} {entry.model.name}"


def is_emulated(request: GenerateRequest, entry: Entry) -> bool:
    """Ollama cannot be told to make a call, but it can be held to a schema of one."""
    forced = request.options.tool_choice == "required" and entry.endpoint.provider.dialect == "ollama"
    return bool(request.tools) and (forced or request.constrained_tools or not entry.model.tools)


def make_prompt(
    request: GenerateRequest, conversation: Conversation, entry: Entry, profile: Profile
) -> tuple[Prompt, list[str]]:
    """Also gives what the user should know was left out."""
    name, emulated = entry.model.name, is_emulated(request, entry)
    options = ReplyOptions()
    options.CopyFrom(request.options)
    system, messages, warnings = [request.system], conversation.messages, []

    tools = []
    for tool in request.tools:
        try:
            tools.append(_converted(tool, "grammar" if emulated else profile.tool_schemas))
        except schemas.Unconvertible as error:
            warnings.append(f"{name} was not given the tool {history.tool_name(tool.name)}, because {error}.")
    if options.tool_choice == "required" and options.required_tool and (emulated or "tool_choice" in profile.rejects):
        tools = [tool for tool in tools if tool.name == options.required_tool]

    if emulated:
        messages = list(emulation.as_turns([*request.examples, *messages]))
        system.append(emulation.guide(tools, options))
        options.schema, options.strict_schema, tools = emulation.schema(tools, options), False, []
        # The schema's own punctuation could match one.
        options.ClearField("stop")
    elif tools and request.session_id:
        system.append(profile.guidance)
    if options.tool_choice and "tool_choice" in profile.rejects:
        if tools and options.tool_choice == "required":
            system.append("You must reply with a tool call.")
            warnings.append(f"{name} cannot be made to call a tool, so it was only asked to.")
        tools = [] if options.tool_choice == "none" else tools
    if not tools or "tool_choice" in profile.rejects:
        options.tool_choice = options.required_tool = ""
    options.one_call_at_a_time &= bool(tools) and "one_call_at_a_time" not in profile.rejects

    if (asked := _fit_schema(options, profile)) and not emulated:
        system.append(asked)
        if options.schema != request.options.schema:
            warnings.append(f"{name} cannot be held to this form of JSON, so it was only asked to follow it.")
    if left_out := _leave_out(options, profile):
        warnings.append(f"{name} does not take {', '.join(left_out)}, so it was sent without.")
    if emulated and not options.HasField("temperature") and "temperature" not in profile.rejects:
        # Paths and names must be copied exactly.
        options.temperature = 0
    if "images" in profile.rejects and any(message.images for message in messages):
        warnings.append(f"{name} cannot see images, so it was told that they were left out. Choose a model that can.")

    prompt = Prompt(
        model_id=entry.id,
        context=entry.model.context,
        profile=profile,
        system="\n\n".join(filter(None, system)),
        turns=history.tidy(messages, profile, author(entry), conversation.tidied),
        tools=tools,
        options=options,
        verbatim=emulated,
        session=request.session_id and hashlib.sha256(request.session_id.encode()).hexdigest()[:32],
    )
    return prompt, warnings


def _converted(tool: ToolSpec, subset: str) -> ToolSpec:
    if subset == "gemini" and not _GEMINI_NAME.fullmatch(tool.name):
        raise schemas.Unconvertible("its name must start with a letter, and have at most 64 plain characters")
    original = tool.parameters
    try:
        parameters = schemas.tool_schema(original, subset)
    except schemas.Unconvertible as error:
        raise schemas.Unconvertible(f"its schema {error}") from None
    return (
        tool
        if parameters == original
        else ToolSpec(name=tool.name, description=tool.description, parameters=parameters)
    )


def _fit_schema(options: ReplyOptions, profile: Profile) -> str:
    """Leaves in `options` what the server will enforce, and gives the words that ask for the rest."""
    wanted = options.schema
    if not wanted:
        return ""
    if "".join(wanted.split()) == "{}":
        options.schema = "" if "json_mode" in profile.rejects else "{}"
        # OpenAI refuses JSON mode for a prompt that never mentions JSON.
        return "Reply with one JSON object and nothing else, not even a code fence."
    try:
        if "schema" not in profile.rejects:
            options.schema = schemas.reply_schema(wanted, profile.reply_schemas)
            return ""
    except schemas.Unconvertible:
        pass
    options.schema = "" if "json_mode" in profile.rejects else "{}"
    return f"Reply with JSON that follows this schema and nothing else, not even a code fence:\n{wanted}"


def _leave_out(options: ReplyOptions, profile: Profile) -> list[str]:
    if "stop" in profile.rejects:
        # The router cuts the text there itself.
        options.ClearField("stop")
    given = {field.name for field, _ in options.ListFields()}
    left_out = [name for name in _PLAIN_OPTIONS if name in given and name in profile.rejects]
    for name in left_out:
        options.ClearField(name)
    return left_out
