from lanegate.testing import ADMIN, STRANGER, Gateway


def test_spam_is_dropped_and_audited(gateway: Gateway) -> None:
    gateway.configure(model="small")
    gateway.model.reply({"spam": True, "reason": "a casino advert"})
    spam = gateway.say("Win big at our casino!")

    assert (spam.outcome, spam.texts) == ("handled", [])
    [request] = gateway.model.requests
    assert (request.body["model"], request.prompt) == ("small", "Win big at our casino!")
    assert "is spam" in request.system
    assert "a casino advert" in gateway.cli("audit")


def test_a_real_question_reaches_the_agent(gateway: Gateway) -> None:
    gateway.model.reply({"spam": False, "reason": "a question"})
    gateway.model.reply("At nine.")
    assert gateway.say("When do you open?").texts == ["At nine."]


def test_strangers_cost_no_tokens_and_admins_are_not_checked(gateway: Gateway) -> None:
    assert gateway.say("Win big!", user=STRANGER).outcome == "pairing_offered"
    assert gateway.model.requests == []

    assert gateway.say("Win big!", user=ADMIN).outcome == "replied"
    assert len(gateway.model.requests) == 1


def test_a_message_passes_if_the_verdict_makes_no_sense(gateway: Gateway) -> None:
    for answer in ["Perhaps.", {"spam": "perhaps"}, "At nine."]:
        gateway.model.reply(answer)
    assert gateway.say("When do you open?").texts == ["At nine."]


def test_a_message_outlasts_a_model_that_is_down(gateway: Gateway) -> None:
    gateway.model.fail()
    assert gateway.say("When do you open?").outcome == "pending"
    assert "passes unchecked" in gateway.log

    gateway.model.reply("At nine.")
    gateway.model.recover()
    gateway.wait_for("At nine.")
