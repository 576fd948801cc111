"""An ACP agent that does what the last line of its prompt says. It logs each message in the file `acp.log`."""

import json
import os
import sys
import uuid

OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    message = json.loads(sys.stdin.readline())
    with open("acp.log", "a") as log:
        log.write(message.get("method", "answer") + "\n")
    return message


def update(session, name, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": name, **fields}})


def say(session, text):
    update(session, "agent_message_chunk", content={"type": "text", "text": text})


def run_command(session, command):
    call = {"toolCallId": "1", "title": "Run it", "kind": "execute", "rawInput": {"command": command}}
    if command.startswith("rm "):
        call.update(kind="delete", rawInput=None, locations=[{"path": path} for path in command.split()[1:]])
    update(session, "tool_call", **call)
    request = {"sessionId": session, "toolCall": {"toolCallId": "1"}, "options": OPTIONS}
    send(id="ask", method="session/request_permission", params=request)
    chosen = receive()["result"]["outcome"].get("optionId")
    update(session, "tool_call_update", toolCallId="1", status="completed" if chosen == "allow_once" else "failed")
    say(session, f"chose {chosen}".replace("_", " "))


def answer(session, prompt):
    order = prompt.splitlines()[-1]
    if order == "die":
        sys.exit("out of luck")
    if order == "hang":
        say(session, "Thinking it over")
        receive()
        return "cancelled"
    while order == "endless line":
        sys.stdout.write("x" * 100_000)
    if order == "many values":
        update(session, "tool_call", toolCallId="1", title="Count", rawOutput=[0] * 500_000)
    if order == "large calls":
        for number in range(7):
            update(session, "tool_call", toolCallId=str(number), title="Count", rawOutput=[0] * 100_000)
        receive()
        return "cancelled"
    if order.startswith("end "):
        say(session, "Let me look.")
        update(session, "agent_thought_chunk", content={"type": "text", "text": "musing"})
        update(session, "tool_call", toolCallId="2", title="Look", status="completed")
        say(session, "First,")
        return order.removeprefix("end ")
    if order.startswith("run "):
        run_command(session, order.removeprefix("run "))
    else:
        for piece in (session, " ", " ".join(prompt.split())):
            say(session, piece)
    return "end_turn"


while True:
    message = receive()
    method, params = message["method"], message["params"]
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": "CAN_LOAD" in os.environ}}
    elif method == "session/new":
        result = {"sessionId": uuid.uuid4().hex}
    elif method == "session/load":
        say(params["sessionId"], "what was said before")
        result = {}
    else:
        result = {"stopReason": answer(params["sessionId"], params["prompt"][0]["text"])}
    send(id=message["id"], result=result)
