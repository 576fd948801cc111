from datetime import datetime, timedelta

from lanegate.testing import Gateway

FRIDAY_NOON = datetime(2030, 1, 4, 12)
FRIDAY_NIGHT = datetime(2030, 1, 4, 22)
MONDAY_OPENING = datetime(2030, 1, 7, 9)


def test_the_agent_answers_during_business_hours(gateway: Gateway) -> None:
    gateway.clock.set(FRIDAY_NOON)
    assert gateway.say("Where is my order?").outcome == "replied"


def test_a_question_at_night_is_answered_once_in_its_thread_at_opening_time(gateway: Gateway) -> None:
    gateway.clock.set(FRIDAY_NIGHT)
    closed = gateway.say("Where is my order?", chat=-100, thread=42)
    assert closed.texts == ["We are closed, and will answer on Monday at 09:00."]

    gateway.restart(crash=True)
    assert gateway.clock.set(MONDAY_OPENING - timedelta(minutes=5)).texts == []
    assert gateway.model.requests == []

    gateway.model.reply("It ships today.")
    [answer] = gateway.clock.set(MONDAY_OPENING).messages
    assert (answer.text, answer.chat, answer.thread) == ("It ships today.", -100, 42)
    assert "Where is my order?" in gateway.model.requests[0].prompt
    assert gateway.clock.advance(timedelta(days=1)).texts == []


def test_questions_get_one_answer_even_if_the_gateway_was_down_at_opening_time(gateway: Gateway) -> None:
    gateway.clock.set(FRIDAY_NIGHT)
    gateway.say("first")
    gateway.say("second")
    gateway.stop()
    gateway.clock.set(MONDAY_OPENING + timedelta(hours=1))
    assert len(gateway.start().messages) == 1
    assert "first\nsecond" in gateway.model.requests[0].prompt


def test_the_hours_are_those_of_the_configured_zone(gateway: Gateway) -> None:
    gateway.configure(timezone="America/Los_Angeles", opens=8)
    gateway.clock.set(FRIDAY_NOON)
    assert gateway.say("Hello?").texts == ["We are closed, and will answer on Friday at 08:00."]
