//! Roles, and who may approve.

use lanegate_testkit::{FakeDiscord, Script};
use serde_json::{Value, json};

use super::{ADMIN, GROUP, WITH_ADMIN, as_message};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, texts, wait_until};
use crate::workspace::UNASKED;
use crate::world::{OTHER, USER, World};

impl World {
    /// Whether the model's latest request offers this tool.
    fn offers(&self, tool: &str) -> bool {
        let request = self.model.requests().pop().unwrap();
        let tools = request["body"]["tools"].as_array().unwrap();
        tools
            .iter()
            .any(|offered: &Value| offered["function"]["name"] == tool)
    }
}

#[tokio::test]
async fn a_roles_tools_are_kept_for_its_members_and_admins() {
    let role =
        format!("roles.dev = {{ users.telegram = [{OTHER}], tools = ['Terminal', 'write_*'] }}");
    let world = World::with_tools(&format!("{role}\n{WITH_ADMIN}\n{UNASKED}")).await;
    let _gateway = world.run();
    let error = world
        .error_of("terminal", json!({ "command": "touch ran" }))
        .await;
    assert_contains_all(&error, &["terminal"]);
    assert!(!world.path("work/ran").exists());
    assert!(world.offers("read_file") && !world.offers("terminal") && !world.offers("write_file"));

    for user in [OTHER, ADMIN] {
        world.script_command("run", &format!("touch {user}"));
        world.delivered(&world.telegram.say(user, "run")).await;
        assert!(world.path(&format!("work/{user}")).exists());
    }
}

#[tokio::test]
async fn a_subagent_gets_no_tool_that_its_asker_lacks() {
    let role = format!("roles.dev = {{ users.telegram = [{OTHER}], tools = ['terminal'] }}");
    let world = World::with_tools(&format!("{role}\n{UNASKED}")).await;
    let _gateway = world.run();
    world.script_command("the subtask", "touch ran");
    world
        .call("delegate_task", json!({ "goal": "the subtask" }))
        .await;
    assert!(world.model.requests().len() >= 4);
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn a_roles_commands_are_granted_to_its_members_and_kept_from_others() {
    let role =
        format!("roles.mods = {{ users.telegram = [{OTHER}], commands = ['/Ban', 'usage'] }}");
    let (world, _gateway) = World::running(&format!("{role}\n{WITH_ADMIN}")).await;
    for (user, text) in [
        (USER, "/usage"),
        (OTHER, "/whoami"),
        (OTHER, "/pause"),
        (OTHER, "/ban 1001"),
    ] {
        world.delivered(&world.telegram.say(user, text)).await;
    }
    assert_eq!(
        world.texts_in(USER),
        ["You do not have a role that may use /usage."]
    );
    let shown = world.texts_in(OTHER);
    assert_contains_all(&shown[0], &["mods"]);
    assert_eq!(
        shown[1..],
        ["Only an admin may use /pause.", "1001 is banned for good."]
    );
}

#[tokio::test]
async fn a_discord_role_gives_its_members_the_role() {
    let role = "roles.dev = { platform_roles.discord = [77], tools = ['terminal'] }";
    let world = World::with_tools(&format!("{role}\ndiscord.allow_users = [7, 8]")).await;
    world.discord.give_role("7", "77");
    let _gateway = world.run();
    world.discord.identified(1).await;
    let text = format!("<@{}> hi", FakeDiscord::BOT);
    for (user, has_role) in [("7", true), ("8", false)] {
        world
            .delivered(&world.discord.say(user, FakeDiscord::CHANNEL, &text))
            .await;
        assert_eq!(world.offers("terminal"), has_role, "{user}");
    }
}

#[tokio::test]
async fn with_others_not_even_an_admin_approves_their_own_call() {
    on_both_stores(async |store| {
        let config = format!("approvals.approvers = 'others'\ntelegram.admins = [{USER}, {ADMIN}]");
        let world = World::with_tools(&format!("{config}\n{store}")).await;
        let gateway = world.run();
        world.script_command("go on", "touch ran");
        let message = world.say_in(USER, GROUP, "@test_bot go on");
        let prompt = world.prompt(1).await;
        assert!(prompt.token_of("Approve for this session").is_none());
        world.parked(&message, 1).await;
        gateway.kill().await;

        let _gateway = world.run();
        world.telegram.press(USER, &prompt, "Approve once");
        world
            .shown_in(GROUP, "Only an admin who did not make the request")
            .await;
        world
            .delivered(&world.say_in(USER, GROUP, "/approve@test_bot"))
            .await;
        world.telegram.press(OTHER, &prompt, "Approve once");
        world.delivered(&world.telegram.say(OTHER, "later")).await;
        assert!(!world.path("work/ran").exists());

        world.telegram.press(ADMIN, &prompt, "Approve once");
        world.outcome_is(&message, "replied").await;
        assert!(world.path("work/ran").exists());
        assert_eq!(
            world.audited().await,
            ["approval_granted by telegram 1003 about 1001"]
        );
        assert_contains_all(
            &world.succeeds("audit --action approval").await,
            &["touch ran"],
        );
    })
    .await;
}

#[tokio::test]
async fn with_admins_a_user_may_still_deny_and_a_dm_does_not_wait_in_vain() {
    let world = World::with_tools(&format!("approvals.approvers = 'admins'\n{WITH_ADMIN}")).await;
    let _gateway = world.run();
    world.result_of(&world.begin_command("touch ran")).await;
    world
        .shown_in(USER, "nobody in this chat may approve it")
        .await;

    world.model.script(
        "again",
        Script::call("terminal", json!({ "command": "touch ran" })),
    );
    let message = world.say_in(USER, GROUP, "@test_bot again");
    let prompt = world.prompt(1).await;
    world.telegram.press(USER, &prompt, "Approve once");
    wait_until("a refusal", async || {
        texts(&world.telegram).contains(&"Only an admin may approve this.".to_owned())
    })
    .await;
    world.telegram.press(USER, &prompt, "Deny");
    world.outcome_is(&message, "replied").await;
    assert!(!world.path("work/ran").exists());
    assert_eq!(
        world.audited().await,
        ["approval_denied by telegram 1001 about 1001"]
    );
}

#[tokio::test]
async fn the_model_is_no_second_person() {
    let config = "approvals = { approvers = 'others', mode = 'smart' }";
    let world = World::with_tools(&format!("{config}\n{WITH_ADMIN}")).await;
    let _gateway = world.run();
    world.script_command("go on", "touch ran");
    world
        .model
        .script("touch ran", Script::Answer("APPROVE".into()));
    world.say_in(USER, GROUP, "@test_bot go on");
    world.prompt(1).await;
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn with_two_peoples_prompts_open_an_admins_reply_chooses_one() {
    let world = World::with_tools(&format!("approvals.approvers = 'others'\n{WITH_ADMIN}")).await;
    let _gateway = world.run();
    let mut prompts = Vec::new();
    for user in [USER, OTHER] {
        world.script_command("go on", &format!("touch {user}"));
        world.say_in(user, GROUP, "@test_bot go on");
        prompts.push(as_message(&world.prompt(prompts.len() + 1).await));
    }
    world
        .outcome_is(&world.say_in(ADMIN, GROUP, "/approve"), "refused")
        .await;
    world
        .outcome_is(&world.reply_to(ADMIN, &prompts[1], "/deny no"), "answered")
        .await;
    world
        .outcome_is(&world.reply_to(ADMIN, &prompts[1], "yes"), "replied")
        .await;
    world
        .outcome_is(&world.reply_to(ADMIN, &prompts[0], "yes"), "answered")
        .await;
    assert_eq!(
        world.audited().await,
        [
            "approval_denied by telegram 1003 about 1002",
            "approval_granted by telegram 1003 about 1001"
        ]
    );
}
