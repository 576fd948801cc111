import pytest
from lanegate.testing import Gateway, Webhook


@pytest.fixture
def crm(gateway: Gateway) -> Webhook:
    return gateway.webhook("crm")


def test_the_summary_goes_to_the_thread_and_once_to_a_crm_that_was_down(gateway: Gateway, crm: Webhook) -> None:
    crm.fail()
    gateway.say("My parcel is late.", chat=-100, thread=42)
    gateway.model.reply("A late parcel.")
    ended = gateway.say("/new", chat=-100, thread=42)

    [notice] = [message for message in ended.messages if message.text == "**Summary:** A late parcel."]
    assert (notice.chat, notice.thread) == (-100, 42)
    assert crm.posts == []

    gateway.restart(crash=True)
    crm.recover()
    gateway.wait_until(lambda: crm.posts)
    gateway.restart()
    [post] = crm.posts
    assert post.body["summary"] == "A late parcel."
    assert post.headers["idempotency-key"] == crm.refused[0].headers["idempotency-key"]


def test_a_restart_is_not_the_end(gateway: Gateway, crm: Webhook) -> None:
    gateway.say("Hello")
    assert gateway.restart().texts == []
    assert crm.posts == []


def test_a_long_conversation_is_read_to_its_end(gateway: Gateway, crm: Webhook) -> None:
    questions = [f"Question {number}." for number in range(55)]
    for question in questions:
        gateway.say(question + " word" * 150)
    gateway.model.requests.clear()
    gateway.model.reply("The first part.")
    gateway.model.reply("All of it.")
    gateway.say("/new")

    first, second = gateway.model.requests
    assert questions[0] in first.prompt
    assert second.prompt.startswith("The first part.") and questions[-1] in second.prompt
    assert crm.posts[0].body["summary"] == "All of it."


def test_the_crm_hears_of_a_conversation_while_the_model_is_down(gateway: Gateway, crm: Webhook) -> None:
    gateway.say("Hello")
    gateway.model.fail()
    gateway.say("/new")
    assert [post.body["summary"] for post in crm.posts] == [None]
