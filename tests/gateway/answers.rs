//! The chat sees the whole answer, and only the answer.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::workspace::UNASKED;
use crate::world::{USER, World};

/// A chat completion that says `words` and then calls a tool.
pub(crate) fn says_and_calls(words: &str, tool: &str, args: &Value) -> Script {
    let call =
        json!({ "id": "call_1", "function": { "name": tool, "arguments": args.to_string() } });
    Script::Body(json!({ "choices": [{ "message": { "content": words, "tool_calls": [call] } }] }))
}

async fn answer_to(world: &World, text: &str) -> Vec<String> {
    let before = world.texts_in(USER).len();
    let message = world.telegram.say(USER, text);
    world.outcome_is(&message, "replied").await;
    world.all_sent().await;
    world.texts_in(USER).split_off(before)
}

#[tokio::test]
async fn words_before_a_tool_call_begin_the_answer() {
    for streaming in [true, false] {
        let world =
            World::with_tools(&format!("{UNASKED}\ntelegram.streaming = {streaming}")).await;
        let _gateway = world.run();
        for (last, whole) in [
            ("It is empty.", "Let me look.\n\nIt is empty."),
            ("**NO_REPLY**", "Let me look."),
        ] {
            world.model.script(
                "look",
                says_and_calls(
                    "Let me look.",
                    "terminal",
                    &json!({ "command": "echo found" }),
                ),
            );
            world.model.script("found", Script::Answer(last.into()));
            assert_eq!(answer_to(&world, "look").await, [whole]);
        }
        let transcript = world.shown_transcript().await;
        assert!(transcript.contains("assistant: Let me look.\n\nIt is empty."));
        // The model reads each part once, on its own side of the call.
        assert_eq!(world.conversation()[1], "Let me look.");
        assert_eq!(world.conversation()[3], "It is empty.");
    }
}

#[tokio::test]
async fn words_before_a_question_come_first_and_pass_the_hooks() {
    for (config, plans) in [
        ("", "Plan A is secret."),
        ("plugins.enabled = ['censor']", "Plan A is hidden."),
    ] {
        let world = World::new(config).await;
        let censor = "lambda response_text: response_text.replace('secret', 'hidden')";
        world.plugin(
            "censor",
            &format!("def register(ctx): ctx.register_hook('transform_llm_output', {censor})"),
        );
        if config.is_empty() {
            std::fs::remove_dir_all(world.path("plugins")).unwrap();
        }
        let _gateway = world.run();
        world.model.script(
            "choose",
            says_and_calls(
                "Plan A is secret.",
                "clarify",
                &json!({ "question": "Which?" }),
            ),
        );
        world
            .model
            .script("the first", Script::Answer("Good.".into()));
        let message = world.telegram.say(USER, "choose");
        world.telegram.wait_for("Which?").await;
        world.all_sent().await;
        world.telegram.say(USER, "the first");
        world.outcome_is(&message, "replied").await;
        world.all_sent().await;
        assert_eq!(world.texts_in(USER), [plans, "Which?", "Good."]);
    }
}

#[tokio::test]
async fn words_before_a_failure_are_shown_with_it() {
    let world = World::with_tools(&format!("{UNASKED}\ntelegram.streaming = false")).await;
    let _gateway = world.run();
    world.model.script(
        "look",
        says_and_calls(
            "Let me look.",
            "terminal",
            &json!({ "command": "echo found" }),
        ),
    );
    world
        .model
        .script("found", Script::Fail(402, "no credit".into()));
    world.telegram.say(USER, "look");
    world.telegram.wait_for("out of credit").await;
    assert_eq!(world.texts_in(USER)[0], "Let me look.");
}

#[tokio::test]
async fn an_answer_that_is_not_whole_says_so() {
    let (world, _gateway) = World::running("").await;
    let ended = |content: &str, reason: &str| {
        Script::Body(
            json!({ "choices": [{ "message": { "content": content }, "finish_reason": reason }] }),
        )
    };
    world.model.script("long", ended("First,", "length"));
    assert_eq!(
        answer_to(&world, "long").await,
        [
            "First,",
            "The model reached its length limit before it finished the answer."
        ]
    );

    world.model.script("rude", ended("", "content_filter"));
    let message = world.telegram.say(USER, "rude");
    world.outcome_is(&message, "failed").await;
    world
        .telegram
        .wait_for("content filter stopped this answer")
        .await;
    answer_to(&world, "next").await;
    assert_eq!(world.conversation(), ["long", "First,", "next"]);
}

#[tokio::test]
async fn cached_tokens_are_in_the_usage() {
    let (world, _gateway) = World::running("").await;
    let usage = json!({
        "prompt_tokens": 90,
        "completion_tokens": 1,
        "prompt_tokens_details": { "cached_tokens": 64 },
    });
    world.model.script(
        "hi",
        Script::Body(json!({ "choices": [{ "message": { "content": "Hi." } }], "usage": usage })),
    );
    answer_to(&world, "hi").await;
    world.telegram.say(USER, "/usage");
    world.telegram.wait_for("90 tokens in (64 cached)").await;
    let listing = world.json(&["usage"]).await;
    assert_eq!(listing["models"][0]["cache_read_tokens"], 64);
}

#[tokio::test]
async fn a_turn_that_is_cut_before_any_word_still_remembers_its_tool_calls() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    let cut = json!({ "choices": [{ "message": { "content": "" }, "finish_reason": "length" }] });
    world.model.script("refunded", Script::Body(cut));
    let message = world.begin_command("echo refunded");
    world.outcome_is(&message, "failed").await;
    answer_to(&world, "next").await;
    assert!(world.conversation()[3].contains("echo refunded"));
}
