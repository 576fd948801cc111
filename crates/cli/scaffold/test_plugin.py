"""Run with `pytest`. Lanegate's docs/plugins.md says how to install the `gateway` fixture, and what it can do."""

from lanegate.testing import Gateway


def test_ping_is_answered_and_all_else_goes_to_the_agent(gateway: Gateway) -> None:
    assert gateway.say("Ping").texts == ["pong 1"]

    gateway.model.reply("Hello!")
    assert gateway.say("hello").texts == ["Hello!"]


def test_a_restart_keeps_the_count_and_is_no_goodbye(gateway: Gateway) -> None:
    gateway.say("ping")
    assert gateway.restart().texts == []
    assert gateway.say("ping").texts == ["pong 2"]


def test_a_session_ends_with_the_farewell(gateway: Gateway) -> None:
    gateway.configure(farewell="See you.")
    gateway.say("hello")
    assert "See you." in gateway.say("/new").texts
