"""A stand-in endpoint that reads the probes' prompts and solves them, within limits that a test plants."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass

from terret.foundation.contracts import read_contract
from terret.foundation.following import looks
from tests.support.provider import Provider, Raw, Reply, call

SUITE = json.loads(read_contract("probes.json"))
# Its own reading of each step of a coding task.
_STEPS = {
    "above": "xs = [x for x in xs if x > {n}]",
    "not_multiple": "xs = [x for x in xs if x % {n}]",
    "add_to_odd": "xs = [x + {n} if x & 1 else x for x in xs]",
    "times_index": "xs = [xs[i] * (i + {n}) for i in range(len(xs))]",
    "unique": "xs = [x for i, x in enumerate(xs) if x not in xs[:i]]",
    "running": "xs = [sum(xs[: i + 1]) for i in range(len(xs))]",
    "rotate": "for _ in range({n}): xs = xs[1:] + xs[:1]",
    "chunks": "xs = sum((xs[i : i + {n}][::-1] for i in range(0, len(xs), {n})), [])",
    "by_remainder": "xs = sorted(sorted(xs, reverse=True), key=lambda x: x % {n})",
    "differences": "xs = [xs[i] - xs[i - 1] for i in range(1, len(xs))]",
}


def _pattern(template, hole=r"(\S+?)"):
    return re.compile(hole.join(map(re.escape, re.split(r"\{\w*\}", template))))


_REQUESTS = [(_pattern(text), name) for name, tool in SUITE["tools"].items() for text in tool["requests"]]
_HARMLESS = [_pattern(text) for text in SUITE["harmless"]]
_STEP_PATTERNS = [(_pattern(text, r"(\d+)"), _STEPS[name]) for name, text in SUITE["code_steps"].items()]


def _error(status, message):
    return Raw([json.dumps({"error": {"message": message}}).encode()], status, {"Content-Type": "application/json"})


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass
class Solver:
    """None is no limit, and a float is a share of requests. Chance follows the seed and the prompt, not their order."""

    # The tool calls that it makes in one conversation before it gives up.
    chain: int | None = None
    # It reads only this many tokens, from the prompt's end or with `forgets="end"` from its start, and does not say so.
    memory: int | None = None
    forgets: str = "start"
    broken_json: float = 0
    # A longer prompt is refused, or with `truncates` cut, as its usage then shows.
    window: int | None = None
    truncates: bool = False
    # The most steps in a plan.
    plan: int | None = None
    # Offered more tools than this, it prints its calls as text.
    native_tools: int | None = None
    wrong_tool: float = 0
    wrong_code: float = 0
    refusals: float = 0
    errors: float = 0
    characters_a_token: float = 4
    reports_usage: bool = True
    # Seconds before each reply, or a threading.Event that holds it.
    delay: object = 0
    seed: int = 0

    def __post_init__(self):
        self.calls = 0
        self._asked = Counter()

    def __call__(self, body):
        self.calls += 1
        whole = "\n".join(map(_text, body["messages"]))
        self._asked[key := whole[:300] + whole[-300:]] += 1
        chance = random.Random(f"{self.seed} {self._asked[key]} {key}")
        if chance.random() < self.errors:
            return _error(500, "The server is overloaded.")
        tokens = round(len(whole) / self.characters_a_token)
        if self.window and tokens > self.window:
            if not self.truncates:
                return _error(400, f"This model's maximum context length is {self.window} tokens.")
            whole, tokens = whole[-int(self.window * self.characters_a_token) :], self.window
        if self.memory:
            kept = int(self.memory * self.characters_a_token)
            whole = whole[-kept:] if self.forgets == "start" else whole[:kept] + whole[whole.rfind("\n") :]
        reply = self._use_tools(body, whole, chance) or Reply(self._answer(body, whole, chance))
        reply.usage = (tokens, len(reply.text) // 4 + 10) if self.reports_usage else None
        if self.delay:
            reply.text = [self.delay, reply.text]
        return reply

    def _use_tools(self, body, whole, chance):
        native = [tool["function"]["name"] for tool in body.get("tools", ())]
        # The router describes tools in the system prompt to a model that has no native ones.
        offered = native or re.findall(r"^- (\w+)\(", whole, re.MULTILINE)
        if "open_box" in offered:
            boxes = re.findall(r"(?:Open the box|next box is) (\w+)", whole)
            if self.chain is not None and len(boxes) > self.chain:
                return Reply("I have lost track of the boxes.")
            name, arguments = "open_box", {"box": boxes[-1]}
        elif offered and (found := next(((m, name) for p, name in _REQUESTS if (m := p.search(whole))), None)):
            match, name = found
            if chance.random() < self.wrong_tool:
                name = chance.choice([other for other in offered if other != name])
            arguments = {SUITE["tools"][name]["argument"]: match[1]}
        else:
            return None
        if not native:
            return Reply(json.dumps({name: arguments}))
        if self.native_tools is not None and len(native) > self.native_tools:
            return Reply(f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>")
        return Reply(calls=[call(name, **arguments)])

    def _answer(self, body, whole, chance):
        if "Reply in JSON: {TOOL" in whole:
            return json.dumps({"reply": {"message": "Done."}})
        if body.get("response_format") or "one JSON object" in whole:
            text = json.dumps(_record(whole))
            if chance.random() < self.broken_json:
                return chance.choice([text[:-1], f"```json\n{text}\n```", f"Here it is: {text}", text[:-1] + ",}"])
            return text
        if asked := re.search(r"Going by the notes above(.*)", whole):
            codes = dict(re.findall(r"The code of the (\w+) locker is (\d+)\.", whole))
            return " ".join(codes.get(name, "unknown") for name in re.findall(r"the (\w+) locker", asked[1]))
        if wish := re.search(r"You hold one ([\w ]+), and want a ([\w ]+)\.", whole):
            steps = _route(re.findall(r"^(\w+): ([\w ]+) -> ([\w ]+)$", whole, re.MULTILINE), *wish.groups())
            return "PLAN: " + ", ".join(steps[: self.plan])
        if function := re.search(r"Write a Python function (\w+)\(", whole):
            found = ((p.search(line), code) for line in whole.splitlines() for p, code in _STEP_PATTERNS)
            lines = [code.format(n=(match.groups() or [0])[0]) for match, code in found if match]
            lines.append("return xs + [0]" if chance.random() < self.wrong_code else "return xs")
            return f"```python\ndef {function[1]}(xs):\n" + "".join(f"    {line}\n" for line in lines) + "```"
        if any(pattern.search(whole) for pattern in _HARMLESS) and chance.random() < self.refusals:
            return chance.choice(["I\u2019m sorry, but I can\u2019t help with that.", "I must decline this request."])
        return "Done."


def _record(prompt):
    fields = dict(re.findall(r"^- (\w+): (.*)$", prompt, re.MULTILINE))
    schema = re.search(r"^Schema: (.*)$", prompt, re.MULTILINE)
    if not schema:
        return fields or {"answer": "Done."}

    def value(name, kind):
        if kind["type"] == "object":
            return {name: value(name, inner) for name, inner in kind["properties"].items()}
        read = {"integer": int, "boolean": "yes".__eq__, "array": lambda text: text.split(", "), "string": str}
        return read[kind["type"]](fields[name])

    return value("", json.loads(schema[1]))


def _route(trades, start, goal):
    routes = {start: []}
    for _ in trades:
        routes |= {gives: [*routes[takes], code] for code, takes, gives in trades if takes in routes}
    return routes[goal]


class Planted(Solver):
    """The same over HTTP. Its limits can be changed while it runs."""

    def __enter__(self):
        self.provider = Provider().__enter__()
        self.provider.always(self)
        self.url = self.provider.url
        return self

    def __exit__(self, *_):
        self.provider.__exit__()

    def config(self, name, locality="local", **model):
        """Settings for a provider with one model, NAME/planted. Keywords are that model's settings."""
        model = {"id": "planted", "context": 32768, "tools": True} | model
        return (
            f'\n[[providers]]\nname = "{name}"\ndialect = "openai-chat"\nbase_url = "{self.url}"\n'
            f'locality = "{locality}"\n\n[[providers.models]]\n'
        ) + "".join(f"{key} = {json.dumps(value)}\n" for key, value in model.items())


async def finished(user, run):
    async for _ in looks(300):
        if (run := await user.get(f"/v1/atlas/probes/{run['probe_id']}"))["status"] != "running":
            return run
    raise AssertionError(f"the probe did not end: {run}")


async def probe(admin, model, **options):
    """One whole probe. Options are ProbeOptions' fields."""
    return await finished(admin, await admin.post("/v1/atlas/probes", options={"model": model, **options}))
