"""The types in `lanegate` describe the objects that the host really gives a plugin."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from lanegate import context, payloads
from lanegate_host import events, llm, registered, remote
from lanegate_host.context import PluginContext

# The host's own modules use these, and plugins do not.
PLUMBING = {"request", "begin", "of_handler", "from_dict", "from_payload"}
PAIRS = [
    (context.Context, PluginContext),
    (context.AsyncRequests, remote.Remote),
    (context.State, remote.State),
    (context.AsyncState, remote.State),
    (context.Llm, llm.Llm),
    (context.Registration, registered.Registration),
    (payloads.MessageEvent, events.MessageEvent),
    (payloads.SessionSource, events.SessionSource),
]


def methods(cls):
    members = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_") and name not in PLUMBING}


def shape(method):
    # The host swallows unknown keywords for Hermes's sake. The types leave that out, so that a typo is an error.
    parameters = inspect.signature(method).parameters.values()
    named = [(each.name, each.kind, each.default) for each in parameters if each.kind is not each.VAR_KEYWORD]
    return inspect.iscoroutinefunction(method), named


@pytest.mark.parametrize(("declared", "real"), PAIRS)
def test_the_methods_and_their_signatures_are_the_hosts(declared, real):
    declared_shapes = {name: shape(method) for name, method in methods(declared).items()}
    assert declared_shapes == {name: shape(method) for name, method in methods(real).items()}
    assert all(method.__doc__ for method in methods(declared).values())


def test_the_attributes_of_the_context_are_the_hosts():
    setup = {"name": "p", "path": "", "profile": "", "hermes_config": {}, "gateway": {"plugins": []}}
    real = PluginContext(Mock(), Mock(), setup)
    assert set(context.Context.__annotations__) == {name for name in vars(real) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("declared", "real"),
    [
        (payloads.MessageEvent, events.MessageEvent),
        (payloads.SessionSource, events.SessionSource),
        (context.LlmResult, llm.PluginLlmResult),
        (context.LlmUsage, llm.PluginLlmUsage),
    ],
)
def test_every_declared_field_exists(declared, real):
    assert set(declared.__annotations__) <= {field.name for field in dataclasses.fields(real)}


def test_the_types_need_only_the_standard_library():
    code = "import lanegate, sys; assert 'lanegate.testing' not in sys.modules"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=Path(__file__).parents[1], check=True)
