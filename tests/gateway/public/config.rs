//! Mistakes in the config's budgets, prices, roles and hand-off.

use super::budgets::budget;
use crate::support::assert_contains_all;
use crate::world::World;

#[tokio::test]
async fn each_mistake_is_named_with_its_remedy() {
    let fallback = "agent.fallback = [{ model = 'spare', base_url = 'http://127.0.0.1:9' }]\n\
                    prices.test-model.reported = true";
    let cases = [
        (
            budget("user", "cost = 1"),
            "the model `test-model` has no price",
        ),
        (
            format!("{fallback}\n{}", budget("user", "cost = 1")),
            "the model `spare` has no price",
        ),
        (budget("user", "profile = 'default'"), "give a limit"),
        (budget("user", "tokens = 0"), "a whole number from 1 on"),
        (budget("user", "tokens = -1"), "budgets"),
        (budget("usr", "tokens = 1"), "user"),
        (
            budget("user", "tokens = 1, roles = ['admins']"),
            "Did you mean `admin`",
        ),
        (
            budget("user", "tokens = 1, profile = 'nope'"),
            "there is no profile `nope`",
        ),
        (budget("user", "tokens = 1, platform = 'slack'"), "slack"),
        (
            "prices.m.input = 1".into(),
            "give both `input` and `output`",
        ),
        (
            "roles.Admin.users.telegram = [1]".into(),
            "choose another name",
        ),
        (
            "roles.a.tools = ['*_file']".into(),
            "may have * only at its end",
        ),
        (
            "roles.a.users.telgram = [1]".into(),
            "Did you mean `telegram`",
        ),
        (
            "handoff = { platform = 'slack', chat_id = 'C1' }".into(),
            "slack",
        ),
        (
            "handoff = { platform = 'telegram', chat_id = -1 }\ntelegram.ignore_chats = [-1]"
                .into(),
            "keeps the bot out of this chat",
        ),
    ];
    let world = World::new("").await;
    for (config, reason) in cases {
        world.configure(&config);
        let output = world.cli(&["check"]).await;
        assert_ne!(output.code, Some(0), "{config}");
        assert_contains_all(&(output.out + &output.err), &[reason]);
    }
}
