"""Reads a Chat Completions request. Fields that do not change the answer, such as `user`, are ignored."""

import base64
import binascii
import re
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from terret.foundation.errors import Kind, TerretError
from terret.v1 import choice_pb2
from terret.v1 import models_pb2 as pb
from terret.v1.common_pb2 import ToolSpec

# Most tools let their user set only the model's name, so the name carries the preference.
AUTO = {
    "auto": pb.CompleteRequest(),
    "auto:cheapest": pb.CompleteRequest(preference=choice_pb2.PREFERENCE_CHEAPEST),
    "auto:best": pb.CompleteRequest(preference=choice_pb2.PREFERENCE_BEST),
    "auto:local": pb.CompleteRequest(call=pb.GenerateRequest(local_only=True)),
}
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|jpg|gif|webp));base64,", re.IGNORECASE)
# Ignoring one of these would give a wrong answer without a word.
_UNSUPPORTED = ("functions", "function_call", "logprobs", "logit_bias", "audio", "web_search_options")
_TokenCount = Annotated[int, Field(ge=1, lt=2**31)]


def _listed(make: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: [make(value)] if isinstance(value, str) else [] if value is None else value)


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url"]
    text: str = ""
    refusal: str = ""
    image_url: Annotated[ImageUrl | None, BeforeValidator(lambda v: {"url": v} if isinstance(v, str) else v)] = None


class Called(BaseModel):
    name: str
    arguments: str = ""


class Call(BaseModel):
    id: str
    function: Called


class Said(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], _listed(lambda text: {"type": "text", "text": text})] = []
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None


class Function(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class JsonSchema(BaseModel):
    name: str = ""
    definition: dict[str, Any] = Field({}, alias="schema")
    strict: bool | None = None


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str = Field("", max_length=500)
    messages: list[Said] = Field(min_length=1, max_length=20_000)
    tools: list[Tool] | None = Field(None, max_length=1000)
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: Format | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    max_completion_tokens: _TokenCount | None = None
    max_tokens: _TokenCount | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[str], _listed(str)] = Field([], max_length=16)
    reasoning_effort: str | None = Field(None, max_length=20)


def parse(body: object) -> ChatRequest:
    if not isinstance(body, dict):
        raise _invalid("The body must be a JSON object.")
    for name in _UNSUPPORTED:
        if body.get(name):
            raise _invalid(f"{name} is not supported.{' Use tools.' * name.startswith('function')}")
    try:
        return ChatRequest.model_validate(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"] if _is_key(part))
        raise _invalid(f"{key[1:]}: {first['msg']}.") from None


def to_call(chat: ChatRequest) -> pb.CompleteRequest:
    request = pb.CompleteRequest(streaming=bool(chat.stream), late_route=True)
    call = request.call
    call.model = chat.model
    if (alias := AUTO.get(chat.model.strip().lower())) is not None:
        request.MergeFrom(alias)
        call.model = "auto"
    _add_messages(call, chat.messages)
    for function in (tool.function for tool in chat.tools or ()):
        parameters = _json(function.parameters) if function.parameters else ""
        call.tools.append(ToolSpec(name=function.name, description=function.description, parameters=parameters))
    if len({tool.name for tool in call.tools}) < len(call.tools):
        raise _invalid("tools: two have the same name.")
    call.options.CopyFrom(_options(chat))
    return request


def _add_messages(call: pb.GenerateRequest, messages: list[Said]) -> None:
    system: list[str] = []
    tool_names: dict[str, str] = {}
    for index, said in enumerate(messages):
        text = "\n".join(part.text or part.refusal for part in said.content if part.type != "image_url")
        images = [_image(part.image_url, index) for part in said.content if part.type == "image_url"]
        if images and said.role not in ("user", "tool"):
            raise _invalid(f"messages[{index}]: only a user or a tool can send an image.")
        if said.role in ("system", "developer") and not call.messages:
            system.append(text)
            continue
        # Most providers take a system prompt only at the start, so a later one is sent as the user's.
        message = call.messages.add(speaker=pb.SPEAKER_USER, text=text, images=images)
        if said.role == "assistant":
            message.speaker = pb.SPEAKER_ASSISTANT
            for made in said.tool_calls or ():
                message.tool_calls.add(call_id=made.id, name=made.function.name, arguments=made.function.arguments)
                tool_names[made.id] = made.function.name
        elif said.role == "tool":
            if said.tool_call_id is None or said.tool_call_id not in tool_names:
                raise _invalid(f"messages[{index}].tool_call_id: no earlier message has a tool call with that id.")
            message.speaker, message.call_id = pb.SPEAKER_TOOL, said.tool_call_id
            message.tool_name = tool_names[said.tool_call_id]
    if not call.messages:
        call.messages.add(speaker=pb.SPEAKER_USER, text=system.pop())
    call.system = "\n\n".join(system)


def _image(source: ImageUrl | None, index: int) -> pb.Image:
    # Fetching an address would let any client make the server reach any host.
    if not (source and (head := _DATA_URL.match(source.url))):
        raise _invalid(f"messages[{index}]: an image must be a base64 data: URL of a PNG, JPEG, GIF or WebP.")
    try:
        data = base64.b64decode(source.url[head.end() :])
    except (binascii.Error, ValueError):
        raise _invalid(f"messages[{index}]: the image is not valid base64.") from None
    return pb.Image(media_type=head[1].lower().replace("jpg", "jpeg"), data=data)


def _options(chat: ChatRequest) -> pb.ReplyOptions:
    options = pb.ReplyOptions(
        max_output=chat.max_completion_tokens or chat.max_tokens,
        one_call_at_a_time=chat.parallel_tool_calls is False,
        temperature=chat.temperature,
        top_p=chat.top_p,
        frequency_penalty=chat.frequency_penalty,
        presence_penalty=chat.presence_penalty,
        seed=chat.seed,
        stop=chat.stop,
        reasoning_effort=chat.reasoning_effort,
    )
    if isinstance(chat.tool_choice, Tool):
        options.tool_choice, options.required_tool = "required", chat.tool_choice.function.name
        if all(tool.function.name != options.required_tool for tool in chat.tools or ()):
            raise _invalid("tool_choice: tools has none of that name.")
    elif chat.tool_choice == "required" and not chat.tools:
        raise _invalid("tool_choice: a call is required, but there are no tools.")
    elif chat.tools and chat.tool_choice in ("none", "required"):
        options.tool_choice = chat.tool_choice
    match chat.response_format:
        case Format(type="json_object"):
            options.schema = "{}"
        case Format(type="json_schema", json_schema=JsonSchema() as wanted):
            options.schema, options.schema_name = _json(wanted.definition), wanted.name
            options.strict_schema = bool(wanted.strict)
        case Format(type="json_schema"):
            raise _invalid("response_format.json_schema is missing.")
    return options


def _json(schema: dict[str, Any]) -> str:
    try:
        return orjson.dumps(schema).decode()
    except orjson.JSONEncodeError:
        raise _invalid("A JSON Schema is nested more than 250 deep.") from None


def _is_key(part: int | str) -> bool:
    """Pydantic also puts the names of a union's members in a location."""
    return isinstance(part, int) or (part.isidentifier() and part.islower())


def _invalid(message: str) -> TerretError:
    return TerretError(Kind.INVALID, message)
