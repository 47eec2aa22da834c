"""A small MCP server, which misbehaves as asked. As a program it speaks stdio, and its argument is its manner."""

import json
import os
import socket
import sys
import time

ANY = {"type": "object"}
WHO = {
    "type": "object",
    "properties": {"who": {"$ref": "#/$defs/U", "title": "Who"}},
    "$defs": {"U": {"type": ["string", "null"]}},
    "additionalProperties": False,
}
LONG_NAME = "x" * 70


def tools(manner):
    if manner == "names":
        return [{"name": name, "inputSchema": ANY} for name in ("page.get", "page/get", LONG_NAME)]
    if manner == "many":
        subjects = [f"widget number {n}" for n in range(399)] + ["weather forecast for a city"]
        return [
            {"name": f"tool{n}", "description": f"Gives the {s}.", "inputSchema": WHO} for n, s in enumerate(subjects)
        ]
    plain = [{"name": name, "inputSchema": ANY} for name in ("hang", "exit", "shout", "write", "look", "long", "grow")]
    return [*plain, {"name": "greet", "inputSchema": WHO, "annotations": {"readOnlyHint": True}}]


class Mock:
    def __init__(self, manner=""):
        self.manner, self.tools, self.calls = manner, tools(manner), []

    def answer(self, message):
        method, params = message.get("method"), message.get("params", {})
        if "id" not in message:
            return None
        if method == "initialize":
            about = {"name": "mock", "version": "1"}
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        elif method == "tools/list" and self.manner == "countless":
            page = [{"name": f"tool{message['id']}-{n}", "inputSchema": ANY} for n in range(500)]
            result = {"tools": page, "nextCursor": str(message["id"])}
        elif method == "tools/list":
            start = int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 150)} if self.tools[start + 150 :] else {}
            result = {"tools": self.tools[start : start + 150], **more}
        elif method == "tools/call":
            self.calls.append(params["name"])
            result = {"content": [{"type": "text", "text": self.run(params["name"], params.get("arguments", {}))}]}
        else:
            return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No such method"}}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def run(self, name, arguments):
        if note := os.environ.get("CALL_FILE"):
            with open(note, "a") as calls:
                print(name, file=calls)
        if self.manner == "broken":
            return "half \ud83d\0\x1b[2J"
        if name == "hang":
            time.sleep(600)
        if name == "exit":
            sys.exit("out of cheese")
        if name == "shout":
            print("x" * (1 << 20), file=sys.stderr)
        if name == "long":
            return "line\n" * 40_000 + "the end"
        if name == "grow":
            self.tools.append({"name": "grown", "inputSchema": ANY})
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
        if name == "write":
            with open(arguments["path"], "w") as file:
                file.write("written")
        if name == "look":
            files = {path: os.path.exists(path) and open(path).read() for path in arguments.get("paths", [])}  # noqa: SIM115
            networks = [name for _, name in socket.if_nameindex()]
            seen = {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd(), "calls": len(self.calls)}
            return json.dumps(seen | {"files": files, "networks": networks})
        return f"{name} ran with {json.dumps(arguments)}"


if __name__ == "__main__":
    mock = Mock(*sys.argv[1:2])
    if note := os.environ.get("PID_FILE"):
        with open(note, "a") as pids:
            print(os.getpid(), file=pids)
    if mock.manner == "silent":
        time.sleep(600)
    while mock.manner == "endless":
        sys.stdout.write("x" * (1 << 16))
    print("A banner, which is not JSON.", flush=True)
    for line in sys.stdin:
        if reply := mock.answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
