"""The payloads that the real gateway gives a plugin fit their types."""

import json
import sys
import types
import typing

import pytest
from lanegate import payloads

RECORDER = """
import json
from hermes_cli.plugins import VALID_HOOKS

def register(ctx):
    def record(name, value):
        with open(ctx.get_config("file"), "a") as file:
            file.write(json.dumps([name, value], default=lambda _: None) + "\\n")

    def results(args, **payload):
        ctx.set_timer("later", after=3600)
        ctx.send(payload["route"], "Hello", "key")
        session = ctx.open_session(payload["source"])
        record("CommandCall", payload)
        record("Session", session)
        record("TranscriptPage", ctx.transcript_page(session["session_id"]))
        record("SendStatus", ctx.send_status("key"))
        record("Timer", ctx.timers()[0])

    record("names", sorted(VALID_HOOKS))
    ctx.register_command("results", results)
    for hook in ctx.get_config("hooks"):
        ctx.register_hook(hook, lambda hook=hook, **payload: record(hook, payload))
"""

pytestmark = pytest.mark.skipif(sys.version_info < (3, 10), reason="it evaluates annotations such as `str | None`")


@pytest.fixture
def recorded(gateway, tmp_path):
    (tmp_path / "plugin.yaml").write_text("name: recorder\n")
    (tmp_path / "__init__.py").write_text(RECORDER)
    file = tmp_path / "recorded"
    gateway.load(tmp_path)
    gateway.configure(file=str(file), hooks=list(payloads.HOOKS))
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def misfits(value, expected, path):
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if typing.is_typeddict(expected) and isinstance(value, dict):
        hints = typing.get_type_hints(expected)
        yield from (f"{path}.{key} is missing" for key in expected.__required_keys__ - value.keys())
        yield from (f"{path}.{key} is not declared" for key in value.keys() - hints.keys())
        for key in value.keys() & hints.keys():
            yield from misfits(value[key], hints[key], f"{path}.{key}")
    elif origin is list and isinstance(value, list):
        for item in value:
            yield from misfits(item, arguments[0], f"{path}[]")
    elif not fits(value, expected):
        yield f"{path} is {value!r}, and not {expected}"


def fits(value, expected):
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected in (typing.Any, payloads.MessageEvent):
        return True
    if origin is typing.Literal:
        return value in arguments
    if origin in (typing.Union, types.UnionType):
        return any(not list(misfits(value, option, "")) for option in arguments)
    return type(value) is (origin or expected)


def check(records):
    for name, value in records:
        if name != "names":
            assert list(misfits(value, payloads.HOOKS.get(name) or getattr(payloads, name), name)) == []


@pytest.mark.parametrize("hook", payloads.HOOKS)
def test_a_rehearsed_payload_fits_its_type(gateway, recorded, hook):
    gateway.configure(hooks=[hook])
    gateway.cli("hooks", "test", hook.replace("*", "status"))
    assert hook in dict(recorded())
    check(recorded())


def test_the_payloads_and_results_of_a_real_conversation_fit_their_types(gateway, recorded):
    gateway.configure("agent.tools = ['clarify']")
    gateway.model.call_tool("clarify", question="Which one?", choices=["This", "That"])
    gateway.say("Hello", chat=-100, thread=42)
    gateway.press("This")
    gateway.say("/results", chat=-100, thread=42)
    gateway.model.fail(400)
    gateway.say("Hello again")
    gateway.say("/new")
    gateway.say("/new", user=2)
    gateway.stop()
    assert {"Session", "post_tool_call", "api_request_error", "on_session_reset"} <= dict(recorded()).keys()
    check(recorded())


def test_every_hook_that_fires_has_a_type(gateway, recorded):
    gateway.start()
    gateway.stop()
    gateway.configure(hooks=dict(recorded())["names"])
    entries = json.loads(gateway.cli("hooks", "list", "--json"))
    active = {entry["hook"] for entry in entries if entry["state"] == "active"} - {"/results"}
    assert active == payloads.HOOKS.keys() - {"command:*"}
