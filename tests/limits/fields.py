"""Limits on one field of a request. Each is passed by one and by far, over HTTP and over gRPC."""

import base64
import json
from functools import partial

from tests.limits.rig import KIB, MIB, Case

# Near the most that a request can carry.
TEXT, ITEMS, QUERY = 4_000_000, 100_000, 15_000
WORKSPACE = {"workspace_id": "WORKSPACE"}


def text(size):
    return "a" * size


def words(size):
    return ("Wool is warm. " * (size // 14 + 1))[: size - 1] + "x"


def names(count):
    return [f"n{number}" for number in range(count)]


def data(content):
    return base64.b64encode(content.encode()).decode()


def run(**fields):
    return {"prompt": "Go", **WORKSPACE, **fields}


def nested_front_matter(depth):
    return f"---\ndescription: {'[' * (depth - 1)}{']' * (depth - 1)}\n---\nGo"


def aliases(levels):
    """Each level is nine of the one before."""
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels))
    return "\n".join(["---", "a0: &a0 wool", *lines, "---", "Go"])


def servers(count):
    return json.dumps({"mcpServers": {name: {"command": "true"} for name in names(count)}})


def leaderboard(content):
    return {
        "text": content,
        "source": "https://example.org/board",
        "license": "MIT",
        "date": "2026-01-01",
        "version": "1",
    }


def skill(content, *others):
    files = [{"path": "SKILL.md", "data": data(content)}, *({"path": name} for name in others)]
    return {"folders": [{"source": "wool", "files": files}]}


def with_tools(key, count):
    return f"---\nname: a\ndescription: A\n{key}: {', '.join(names(count))}\n---\nGo"


def sections(count):
    return "".join(f"# {name}\n\nWool is warm.\n\n" for name in names(count))


# The RPC, what is limited, the limit, far past it, the request for a size, and the refusal where it is not the figure.
FIELDS = [
    ("StartRun", "message", 4 * MIB, 30 * MIB, lambda n: run(prompt=text(n)), "4 MiB"),
    ("StartRun", "images", 20, ITEMS, lambda n: run(images=[{"name": "a", "data": data("a")}] * n)),
    ("StartRun", "bytes of images", 20 * MIB, 23 * MIB, lambda n: run(images=[{"data": data(text(n))}]), "20 MiB"),
    ("StartRun", "environment", 100_000, TEXT, lambda n: run(environment={"PATH": text(n)})),
    ("StartRun", "idempotency key", 255, TEXT, lambda n: run(idempotency_key=text(n))),
    ("StartRun", "id", 1024, TEXT, lambda n: run(session_id=text(n))),
    ("StartRun", "named skills", 20, ITEMS, lambda n: run(skills=names(n))),
    ("ListRuns", "page", 500, 2**31 - 1, lambda n: {"limit": n}),
    ("ListRuns", "words of a search", 20, 2000, lambda n: {"search": " ".join(names(n))}),
    ("ListRuns", "search", 1000, QUERY, lambda n: {"search": text(n)}),
    ("ListSessions", "search", 200, QUERY, lambda n: {"search": text(n)}),
    ("FindFiles", "query", 300, QUERY, lambda n: {**WORKSPACE, "query": text(n)}),
    ("RenameSession", "title", 200, TEXT, lambda n: {"session_id": "SESSION", "title": text(n)}),
    ("SetCheckCommand", "command", 4000, TEXT, lambda n: {**WORKSPACE, "command": text(n)}),
    ("SetCheckCommand", "time", 3600, 2**31 - 1, lambda n: {**WORKSPACE, "command": "true", "timeout_seconds": n}),
    ("AddRule", "pattern", 1000, TEXT, lambda n: {"verdict": "deny", "command": text(n)}),
    ("DecideApprovals", "batch", 100, ITEMS, lambda n: {"deny": [{"approval_id": name} for name in names(n)]}),
    ("Deny", "reason", 10_000, TEXT, lambda n: {"approval_id": "apr_a", "reason": text(n)}),
    ("AddCommand", "file", 200_000, TEXT, lambda n: {"name": "a", "text": text(n)}),
    ("AddCommand", "front matter", 64_000, 190_000, lambda n: {"name": "a", "text": f"---\na: {text(n)}\n---\nGo"}),
    ("AddCommand", "nested YAML", 20, 500, lambda n: {"name": "a", "text": nested_front_matter(n)}),
    ("AddCommand", "YAML aliases", 6, 18, lambda n: {"name": "a", "text": aliases(n)}, "once its aliases"),
    ("AddCommand", "tools", 200, 5000, lambda n: {"name": "a", "text": with_tools("allowed-tools", n)}),
    ("AddHook", "matcher", 1000, TEXT, lambda n: {"event": "PreToolUse", "command": "true", "matcher": text(n)}),
    ("AddHook", "command", 20_000, TEXT, lambda n: {"event": "Stop", "command": text(n)}),
    ("AddHook", "time", 600, 2**31 - 1, lambda n: {"event": "Stop", "command": "true", "timeout_seconds": n}),
    ("AddMcpServers", "list", 256 * KIB, TEXT, lambda n: {"text": servers(1).ljust(n)}, "256 KiB"),
    ("AddMcpServers", "servers", 100, 5000, lambda n: {"text": servers(n)}),
    ("AddMcpServers", "nested JSON", 2000, 100_000, lambda n: {"text": "[" * n + "]" * n}, "nested|depth limit"),
    ("AddAgent", "file", 100_000, TEXT, lambda n: {"file_name": "a.md", "text": text(n)}),
    ("AddAgent", "nested YAML", 20, 500, lambda n: {"file_name": "a.md", "text": nested_front_matter(n)}),
    ("AddAgent", "tools", 200, 5000, lambda n: {"file_name": "a.md", "text": with_tools("tools", n)}),
    ("SubmitTask", "name", 80, TEXT, lambda n: run(name=text(n))),
    ("SubmitTask", "time of a check", 3600, 2**31 - 1, lambda n: run(check="true", check_seconds=n)),
    ("RetryTask", "note", 20_000, TEXT, lambda n: {"task_id": "a", "note": text(n)}),
    ("WaitForTask", "seconds", 50, 2**31 - 1, lambda n: {"task_id": "a", "seconds": n}),
    ("SubmitTasks", "tasks", 500, ITEMS, lambda n: {**WORKSPACE, "tasks": [{"prompt": "Go"}] * n}),
    ("SubmitTask", "paths", 200, ITEMS, lambda n: run(files=names(n))),
    ("SubmitTask", "dependencies", 500, ITEMS, lambda n: run(after=names(n))),
    ("SubmitTask", "agents", 20, ITEMS, lambda n: run(agents=names(n))),
    ("PostToBulletin", "post", 2000, TEXT, lambda n: {**WORKSPACE, "text": text(n)}),
    ("SetTeamContext", "value", 8000, TEXT, lambda n: {**WORKSPACE, "key": "a", "value": text(n)}),
    ("SendTeamMessage", "message", 8000, TEXT, lambda n: {**WORKSPACE, "to": "all", "text": text(n)}),
    ("GetUsage", "days", 3660, 2**31 - 1, lambda n: {"days": n}),
    ("GetScoreboard", "days", 366, 2**31 - 1, lambda n: {"days": n}),
    ("ListModels", "search", 500, QUERY, lambda n: {"search": text(n)}),
    ("AddProvider", "models", 1000, ITEMS, lambda n: {"url": "PROVIDER", "models": [{"id": m} for m in names(n)]}),
    ("BeginImport", "prompts", 50_000, 2**31 - 1, lambda n: outcomes(prompts=n, outcomes=n)),
    ("BeginImport", "outcomes", 500_000, 2**31 - 1, lambda n: outcomes(outcomes=n)),
    ("BeginImport", "models", 500, ITEMS, lambda n: outcomes(models=[{"name": name} for name in names(n)])),
    ("AddSkills", "folders", 500, ITEMS, lambda n: {"folders": [{"source": name} for name in names(n)]}),
    ("AddSkills", "SKILL.md", MIB, 19 * MIB, lambda n: skill(text(n)), "1 MiB"),
    ("AddSkills", "nested YAML", 20, 500, lambda n: skill(nested_front_matter(n))),
    ("AddSkills", "files", 2000, ITEMS, lambda n: skill("Go", *names(n - 1))),
    ("SearchSkills", "results", 500, 2**31 - 1, lambda n: {"query": "wool", "limit": n}),
    ("ImportSkillUses", "uses", 500, ITEMS, lambda n: {"uses": [{"request": "a", "skill": "a"}] * n}),
    ("RejectCandidate", "reason", 10_000, TEXT, lambda n: {"candidate_id": "a", "reason": text(n)}),
    ("StartTrial", "runs", 50, ITEMS, lambda n: {"text": "Go", "run_ids": names(n)}),
    ("AddFiles", "files", 1000, ITEMS, lambda n: {"files": [{"path": f"{name}.txt"} for name in names(n)]}),
    ("AddFiles", "text", 5_000_000, 23 * MIB, lambda n: {"files": [{"path": "a.txt", "data": data(words(n))}]}),
    ("AddFiles", "path", 4096, TEXT, lambda n: {"files": [{"path": text(n)}]}),
    ("AddFiles", "passages", 25_000, 30_000, lambda n: {"files": [{"path": "a.md", "data": data(sections(n))}]}),
    ("ListDocuments", "words of a search", 50, 2000, lambda n: {"search": " ".join(names(n))}),
    ("ReadText", "context", 20_000, 2**31 - 1, lambda n: {"text_id": "a", "context": n}),
    ("AddFeed", "minutes", 10_080, 2**31 - 1, lambda n: {"url": "PROVIDER", "every_minutes": n}),
    # None of these four could be sent to an index, even if its limit did not hold.
    ("SearchPapers", "query", 500, TEXT, lambda n: {"query": "." * n}),
    ("SearchPapers", "results", 100, 2**31 - 1, lambda n: {"query": "wool", "limit": n, "session_id": "none"}),
    ("SearchWeb", "results", 20, 2**31 - 1, lambda n: {"query": "wool", "limit": n, "session_id": "none"}),
    ("LookUpPapers", "ids", 20, ITEMS, lambda n: {"papers": names(n)}),
    ("SearchLibrary", "query", 20_000, TEXT, lambda n: {"query": text(n)}),
    ("SearchLibrary", "hits", 500, 2**31 - 1, lambda n: {"query": "wool", "limit": n}),
    ("SetTopics", "topics", 100, ITEMS, lambda n: {"topics": names(n)}),
    ("SetTopics", "topic", 1000, TEXT, lambda n: {"topics": [text(n)]}),
    ("AddMemory", "memory", 2000, TEXT, lambda n: {"text": words(n), "kind": "fact"}),
    ("AddMemory", "subject", 100, TEXT, lambda n: {"text": "Wool is warm.", "kind": "fact", "subject": text(n)}),
    ("SearchMemories", "query", 2000, TEXT, lambda n: {"query": text(n)}),
    ("ImportMemories", "bullets", 10_000, 140_000, lambda n: {"text": "- Wool\n" * n}),
    ("ImportMemories", "file", 1_000_000, TEXT, lambda n: {"text": text(n)}),
    ("ImportMemories", "topic files", 500, 20_000, lambda n: topic_files(names(n))),
    ("ImportMemories", "nested lists", 70, 900, lambda n: {"text": nested_list(n)}, "nested"),
    ("CheckText", "text", 400_000, TEXT, lambda n: checked(words(n))),
    ("CheckText", "claims", 2000, 8000, lambda n: checked('Wool is warm in winter [1: "Wool is warm"].\n\n' * n)),
    ("CheckText", "sentence", 4000, 300_000, lambda n: checked(f"Wool is {'very ' * (n // 5)}warm [1].")),
    ("CheckText", "citations", 50, 600, lambda n: checked(f"Wool is warm {''.join(f'[{m + 1}]' for m in range(n))}.")),
    ("JudgeClaims", "claims", 100, ITEMS, lambda n: {"claims": [{"claim": "a", "evidence": "b"}] * n}),
    ("AssessNovelty", "text", 10_000, TEXT, lambda n: {"text": words(n), "local_only": True}),
    ("ImportLeaderboard", "file", 3_000_000, TEXT, lambda n: leaderboard(text(n))),
    ("ImportLeaderboard", "columns", 500, ITEMS, lambda n: leaderboard(f"model,{','.join(names(n - 1))}\n")),
    (
        "ImportLeaderboard",
        "results",
        50_000,
        200_000,
        lambda n: leaderboard("model,a\n" + ",1\n".join([*names(n), ""])),
    ),
    ("AddAtlasNote", "note", 4000, TEXT, lambda n: {"model": "lab/coder", "text": text(n), "evidence": ["a"]}),
    ("AddAtlasNote", "evidence", 20, ITEMS, lambda n: {"model": "lab/coder", "text": "a", "evidence": names(n)}),
    ("EstimateProbe", "samples", 1000, 2**31 - 1, lambda n: {"options": {"model": "lab/coder", "samples": n}}),
    ("AddPrivateSet", "file", 2 * MIB, TEXT, lambda n: {"text": text(n)}, "2 MiB"),
    ("AddPrivateSet", "tasks", 1000, ITEMS, lambda n: {"text": "{}\n" * n}),
    ("EstimateProbe", "seed", 64, TEXT, lambda n: {"options": {"model": "lab/coder", "seed": text(n)}}),
    ("EstimateProbe", "window", 2_000_000, 2**31 - 1, lambda n: {"options": {"model": "lab/coder", "max_context": n}}),
    ("ResolveContradiction", "resolution", 4000, TEXT, lambda n: {"contradiction_id": "a", "resolution": text(n)}),
    ("AddEditionReply", "text", 10_000, TEXT, lambda n: {"edition_id": "latest", "author": "a", "text": text(n)}),
    ("AddUser", "name", 40, TEXT, lambda n: {"user": text(n), "role": "viewer"}),
    ("AddUser", "display name", 200, TEXT, lambda n: {"user": "a", "role": "viewer", "display_name": text(n)}),
    ("CreateToken", "days", 3660, 2**31 - 1, lambda n: {"name": "a", "days": n}),
    ("Share", "users", 200, ITEMS, lambda n: {**WORKSPACE, "users": names(n)}),
    ("UpdateSettings", "change", 256 * KIB, TEXT, lambda n: {"values": {"routing.model": f'"{text(n)}"'}}, "256 KiB"),
    ("UpdateSettings", "list", 1000, 10_000, lambda n: {"values": {"privacy.patterns": json.dumps(names(n))}}),
    ("UpdateSettings", "nesting", 2000, 100_000, lambda n: {"values": {"routing.model": "[" * n + "]" * n}}, "model"),
]

# What a user can have only so many of: the RPC, the limit, and the request for one.
COUNTS = [
    ("AddHook", 100, lambda name: {"event": "Stop", "command": f"echo {name}"}),
    ("CreateToken", 200, lambda name: {"name": name}),
    ("AddRule", 500, lambda name: {"verdict": "deny", "command": name}),
    ("AddAgent", 500, lambda name: {"file_name": f"{name}.md", "text": f"---\nname: {name}\ndescription: A\n---\nGo"}),
    ("AddCommand", 1000, lambda name: {"name": name, "text": "Go"}),
]


def outcomes(**fields):
    return {"name": "a", "models": [{"name": "lab/coder"}], "prompts": 1, "outcomes": 1, **fields}


def topic_files(topics):
    index = "".join(f"- [{name}]({name}.md)\n" for name in topics)
    return {"text": index, "topics": [{"path": f"{name}.md", "text": "Wool"} for name in topics]}


def nested_list(depth):
    return "".join(f"{'  ' * level}- a\n" for level in range(depth))


def checked(answer):
    return {"text": answer, "sources": [{"name": "a", "text": "Wool is warm."}], "without_judge": True}


async def send(way, rpc, request, size, rig):
    if "workspace_id" in (fields := request(size)):
        fields["workspace_id"] = rig.workspace_id
    if fields.get("url") == "PROVIDER":
        fields["url"] = rig.provider.url
    if fields.get("session_id") == "SESSION":
        rig.provider.script("Done.")
        fields["session_id"] = (await rig.user.run(rig.folder))[0]["session_id"]
    return await (rig.over_http if way == "HTTP" else rig.over_grpc)(rpc, fields)


async def add_one_more(rpc, limit, request, rig):
    for name in names(limit + 1):
        answer = await rig.over_http(rpc, request(name))
    return answer


CASES = [
    Case(
        f"{way} {rpc}: {what}, {size:,}",
        says[0] if says else rf"\b({limit:,}|{limit})\b",
        partial(send, way, rpc, request, size),
    )
    for rpc, what, limit, far, request, *says in FIELDS
    for size in (limit + 1, far)
    for way in ("HTTP", "gRPC")
] + [
    Case(
        f"HTTP {rpc}: {limit + 1:,} of them",
        rf"^4\d\d .*\b({limit:,}|{limit})\b",
        partial(add_one_more, rpc, limit, one),
    )
    for rpc, limit, one in COUNTS
]
