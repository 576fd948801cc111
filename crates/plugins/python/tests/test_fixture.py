"""The `gateway` fixture keeps the promises of docs/plugins.md."""

import os
import textwrap
from datetime import datetime, timedelta
from pathlib import Path

import lanegate
import pytest
from lanegate.testing import ADMIN, STRANGER, Gateway

pytest_plugins = ["pytester"]
Failed = pytest.fail.Exception


@pytest.fixture
def plugin(gateway, tmp_path):
    """Loads a plugin whose `register` function has this body."""

    def load(body):
        (tmp_path / "plugin.yaml").write_text("name: sample\n")
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "__init__.py").write_text(f"import datetime, os, time\ndef register(ctx):\n{body}\n")
        gateway.load(tmp_path)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "1 < 2 & 3 > 2, 😀",
        "**bold**, *italic*, ~~struck~~, `a<b` and [a link](https://example.org/?a=1&b=2)",
        "```python\nprint('• <b>')\n```",
        "> quoted\n> twice",
        "- one\n- two",
        "See https://example.org/",
    ],
)
def test_a_text_reads_as_it_was_written(gateway, text):
    gateway.model.reply(text)
    assert gateway.say("Hello").texts == [text]


def test_a_reply_goes_where_the_message_came_from(gateway):
    places = [{"user": 2}, {"chat": -5}, {"chat": -6, "thread": 7}]
    replies = [gateway.say("Hello", **place).messages[0] for place in places]
    assert [(reply.chat, reply.thread) for reply in replies] == [(2, None), (-5, None), (-6, 7)]


def test_users_have_the_access_that_their_names_say(gateway, plugin):
    plugin("ctx.register_command('access', lambda args, source: ctx.access(source))")
    assert gateway.say("/access").texts == ["user"]
    assert gateway.say("/access", user=ADMIN).texts == ["admin"]
    assert gateway.say("Hello", user=STRANGER, chat=-5).outcome == "unauthorized"


def test_buttons_edits_files_and_reactions(gateway, plugin, tmp_path):
    (tmp_path / "menu.txt").write_text("Tea\r\n")
    plugin("""
        def offer(args, route):
            ctx.send(route, "Tea?", "offer", buttons=["Yes", "No"])
            return {"files": [ctx.manifest.path + "/menu.txt"], "reaction": "👍"}

        ctx.register_command("offer", offer)
        ctx.register_hook("on_button", lambda label: ctx.edit("offer", f"Tea: {label}"))
    """)
    offered = gateway.say("/offer")
    question, menu = offered.messages
    assert (question.buttons, menu.files, offered.reactions) == (["Yes", "No"], {"menu.txt": b"Tea\r\n"}, ["👍"])

    with pytest.raises(Failed, match="the buttons are .'Yes', 'No'."):
        gateway.press("Maybe")
    assert gateway.press("Yes").outcome == "handled"
    assert (question.text, question.edits, question.buttons) == ("Tea: Yes", ["Tea?"], [])


def test_a_turn_that_waits_for_a_person_is_pending_and_goes_on_after_a_crash(gateway, plugin):
    plugin("ctx.register_tool('refund', handler=lambda args: f'Refunded {args}', needs_approval=True)")
    gateway.model.call_tool("refund", name="Ann")
    gateway.model.reply("Done.")
    asked = gateway.say("Refund Ann")
    assert asked.outcome == "pending"
    assert "refund" in gateway.model.requests[0].tools

    gateway.restart(crash=True)
    assert gateway.say("/whoami").outcome == "command"
    assert "Done." in gateway.press(asked.messages[0].buttons[0]).texts
    assert "Refunded {'name': 'Ann'}" in gateway.model.requests[-1].prompt


def test_a_message_behind_a_turn_that_waits_for_the_model_is_pending(gateway):
    gateway.model.fail()
    assert [gateway.say(text).outcome for text in ("one", "two")] == ["pending", "pending"]
    gateway.model.recover()
    assert gateway.clock.advance(timedelta(minutes=1)).texts == ["OK.", "OK."]


def test_a_step_waits_for_slow_timers_and_for_what_they_cause(gateway, plugin):
    plugin("""
        def ring(value):
            time.sleep(0.3)
            ctx.inject(value, f"It is {datetime.datetime.now():%Y-%m-%d %H:%M}")

        ctx.register_command("later", lambda args, source: ctx.set_timer("key", 3600, source))
        ctx.register_hook("on_timer", ring)
    """)
    gateway.clock.set(datetime(2020, 5, 1, 12))
    gateway.say("/later")
    assert gateway.clock.advance(timedelta(minutes=59)).texts == []
    assert gateway.clock.advance(timedelta(minutes=1)).texts == ["OK."]
    assert "It is 2020-05-01 13:00" in gateway.model.requests[0].prompt


def test_a_session_expires_by_the_clock(gateway, plugin):
    plugin("ctx.register_hook('on_session_finalize', lambda reason: reason)")
    gateway.configure("sessions.idle_expiry = '1h'\nnotices.on_expiry = true")
    gateway.say("Hello")
    gateway.clock.advance(timedelta(hours=2))
    gateway.wait_for("session_expired")


def test_wait_for_returns_each_message_once_and_is_bounded(gateway, plugin):
    plugin("ctx.register_hook('on_session_end', lambda route: ctx.send(route, 'Observed'))")
    gateway.say("Hello")
    assert gateway.wait_for("Observed").chat == 1
    gateway.timeout = 0.2
    with pytest.raises(Failed, match="waited 0.2 s for a message with 'Observed'"):
        gateway.wait_for("Observed")
    gateway.timeout = 20


def test_only_an_orderly_restart_runs_finalize_hooks(gateway, plugin):
    plugin("ctx.register_hook('on_session_finalize', lambda reason: reason)")
    gateway.say("Hello")
    assert gateway.restart().texts == ["shutdown"]
    gateway.say("Hello")
    assert gateway.restart(crash=True).texts == []


def test_answers_can_be_streamed(gateway):
    gateway.configure("telegram.streaming = true")
    assert gateway.say("Hello", chat=-5).texts == ["OK."]


@pytest.mark.parametrize(
    "body",
    [
        "ctx.register_hook('pre_gateway_dispatch', lambda: 1 / 0)",
        "ctx.register_command('go', lambda args: 1 / 0)",
    ],
)
def test_an_exception_in_the_plugin_fails_the_test_with_its_traceback(gateway, plugin, body):
    plugin(body)
    with pytest.raises(Failed, match=r"(?s)__init__.py.*line 3.*ZeroDivisionError"):
        gateway.say("/go")


def test_a_plugin_that_cannot_load_fails_the_test(gateway, plugin):
    plugin("1 / 0")
    with pytest.raises(Failed, match=r"(?s)cannot load.*ZeroDivisionError"):
        gateway.start()


def test_an_exception_in_a_tool_goes_to_the_model(gateway, plugin):
    plugin("ctx.register_tool('divide', handler=lambda args: 1 / 0)")
    gateway.model.call_tool("divide")
    gateway.say("Divide")
    assert "ZeroDivisionError" in gateway.model.requests[-1].prompt


def test_failures_can_be_allowed(gateway, plugin):
    plugin("ctx.register_hook('post_gateway_admission', lambda: 1 / 0)")
    gateway.allow_failures = True
    assert gateway.say("Hello").outcome == "replied"
    [failure] = gateway.failures
    assert "ZeroDivisionError" in failure


def test_the_environment_is_clean(gateway, plugin):
    assert "PYTEST_CURRENT_TEST" in os.environ
    gateway.env["GREETING"] = "Hi"
    plugin("ctx.register_command('env', lambda name: os.environ.get(name, 'unset'))")
    assert gateway.say("/env PYTEST_CURRENT_TEST").texts == ["unset"]
    assert gateway.say("/env GREETING").texts == ["Hi"]


def test_a_mistake_in_the_config_is_shown(gateway):
    gateway.configure("sessions.bussy = 'queue'")
    with pytest.raises(Failed, match="(?s)has exited.*bussy"):
        gateway.start()


def test_the_config_changes_only_while_the_gateway_is_stopped(gateway, plugin):
    plugin("ctx.register_command('show', lambda key: ctx.get_config(key))")
    gateway.configure(words={"a b": 'one "😀"'})
    assert gateway.say("/show words.a b").texts == ['one "😀"']
    with pytest.raises(RuntimeError, match="before the gateway starts"):
        gateway.configure(word="two")
    gateway.stop()
    gateway.configure(word="two")
    assert gateway.say("/show word").texts == ["two"]


def test_a_missing_binary_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("LANEGATE_BINARY", str(tmp_path / "missing"))
    with pytest.raises(Failed, match="LANEGATE_BINARY is .*missing"):
        Gateway(tmp_path)


def test_pytest_finds_the_plugin_and_reports_the_log_and_a_late_failure(pytester, monkeypatch):
    folder = pytester.mkdir("my-bot")
    (folder / "tests").mkdir()
    (folder / "plugin.yaml").write_text("name: my-bot\n")
    (folder / "__init__.py").write_text(
        "import time, hermes_constants\n"
        "def register(ctx):\n"
        "    print('a line of the plugin')\n"
        "    ctx.register_hook('on_session_end', lambda: time.sleep(0.5) or 1 / 0)\n"
    )
    (folder / "tests/test_bot.py").write_text("def test_bot(gateway):\n    gateway.say('Hello')\n")
    monkeypatch.setenv("PYTHONPATH", str(Path(lanegate.__file__).parents[1]))
    result = pytester.runpytest_subprocess("-p", "lanegate.testing", timeout=60)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*ZeroDivisionError*", "*The gateway's log*", "*a line of the plugin*"])
