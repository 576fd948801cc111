"""An MCP server on stdio. It notes each start and each message in the file `mcp.log`."""

import json
import os
import signal
import sys

TOOLS = [
    {"name": "look.up", "annotations": {"readOnlyHint": True}},
    {"name": "store"},
    {"name": "fail"},
    {"name": "hang"},
    {"name": "die"},
    {"name": "freeze"},
    {"name": "grow"},
    {"name": "flood"},
]


def note(line):
    with open("mcp.log", "a") as log:
        log.write(line + "\n")


def result_of(method, params):
    if method == "initialize":
        about = {"name": "stand-in", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{**tool, "inputSchema": {"type": "object"}} for tool in TOOLS]}
    if params["name"] == "die":
        sys.exit("out of luck")
    if params["name"] == "freeze":
        signal.pause()
    if params["name"] == "flood":
        text = params["arguments"]["text"] * params["arguments"]["times"]
        return {"content": [{"type": "text", "text": text}], "structuredContent": [0] * params["arguments"]["values"]}
    if params["name"] == "grow":
        TOOLS.append({"name": "grown"})
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
        return {"content": [{"type": "text", "text": "1 more"}], "structuredContent": {"added": ["grown"]}}
    text = f"{params['name']} {params['arguments']} {os.environ.get('SOME_TOKEN')}"
    return {"content": [{"type": "text", "text": text}], "isError": params["name"] == "fail"}


for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params", {})
    note(f"{method} {params.get('name', '')}".strip())
    if "id" not in message or params.get("name") == "hang":
        continue
    if method in ("initialize", "tools/list", "tools/call"):
        reply = {"result": result_of(method, params)}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
