//! Secrets reach no command, model or chat.

use lanegate_testkit::Script;
use serde_json::json;

use crate::workspace::UNASKED;
use crate::world::{API_KEY, Process, USER, World};

#[tokio::test]
async fn nothing_from_the_env_file_reaches_a_command_unless_it_is_listed() {
    let world = World::with_tools(&format!("{UNASKED}\nagent.pass_env = ['REGION']")).await;
    world.write(".env", "CRM=hidden\nREGION=west\nTWICE=hidden\n");
    // A service manager may load the same file into the process.
    let _gateway = Process::spawn(world.command("export TWICE=hidden OWN=shown", &["run"]));
    let result = world
        .call(
            "terminal",
            json!({ "command": "echo $CRM $TWICE $REGION $OWN" }),
        )
        .await;
    assert_eq!(result["output"], "west shown\n");
}

#[tokio::test]
async fn the_model_reads_a_mask_and_cannot_write_it_back() {
    let world = World::with_tools(&format!(
        "{UNASKED}\nagent.system_prompt = 'Use ${{DB_PASS}}.'"
    ))
    .await;
    world.write(
        ".env",
        "DB_PASS='CANARY\"quoted'\nCRM=https://bot:CANARY-in-url@crm.invalid/\n",
    );
    let file = format!("a={API_KEY}\nb=CANARY\"quoted\nc=CANARY-in-url\nport=1\n");
    world.write("work/app.env", &file);
    let _gateway = world.run();
    let message = world.telegram.say(USER, &format!("is {API_KEY} right?"));
    world.outcome_is(&message, "replied").await;
    let read = world.call("read_file", json!({ "path": "app.env" })).await;
    assert_eq!(
        read["content"],
        "1|a=[secret]\n2|b=[secret]\n3|c=[secret]\n4|port=1\n"
    );
    let message = world.telegram.say(USER, "/compress");
    world.delivered(&message).await;
    assert!(
        world
            .model
            .requests()
            .iter()
            .all(|request| !request["body"].to_string().contains("CANARY"))
    );

    let rewrite = json!({ "path": "app.env", "content": "a=[secret]\nport=2\n" });
    let error = world.error_of("write_file", rewrite).await;
    assert!(error.contains("stands for a secret"));
    let addition = json!({ "path": "app.env", "old_string": "port=1", "new_string": "d=[secret]" });
    let error = world.error_of("patch", addition).await;
    assert!(error.contains("stands for a secret"));
    world
        .call(
            "patch",
            json!({ "path": "app.env", "old_string": "port=1", "new_string": "port=2" }),
        )
        .await;
    assert_eq!(world.read("work/app.env"), file.replace("port=1", "port=2"));
}

#[tokio::test]
async fn a_urls_password_is_masked_as_it_really_is_and_an_ordinary_setting_is_not() {
    let world = World::new("").await;
    world.write(
        ".env",
        "CRM=https://bot:p%40ssw0rd123@crm.invalid/\nKEYBOARD_LAYOUT=standard\n",
    );
    let _gateway = world.run();
    let message = world.telegram.say(USER, "standard p@ssw0rd123");
    world.delivered(&message).await;
    assert_eq!(world.model.questions(), ["standard [secret]"]);
}

#[tokio::test]
async fn a_chat_sees_no_part_of_a_secret_that_is_streamed_in_pieces() {
    let (world, _gateway) = World::running("").await;
    let (start, end) = API_KEY.split_at(10);
    world.model.script(
        "key",
        Script::Pieces(vec![format!("It is {start}"), format!("{end}, done")]),
    );
    let hold = world.model.hold("done");
    world.telegram.say(USER, "key");
    let posted = world.telegram.wait_for("It is").await;
    assert_eq!(posted.text().trim(), "It is");
    drop(hold);
    world.telegram.wait_for("It is [secret], done").await;
}

#[tokio::test]
async fn a_link_gets_no_preview_in_a_prompt_on_any_platform() {
    let world = World::with_tools("discord.admins = [7]\nslack.admins = ['U7']").await;
    let _gateway = world.run();
    let command = json!({ "command": "curl https://example.org/once" });
    for _ in 0..3 {
        world
            .model
            .script("go on", Script::call("terminal", command.clone()));
    }
    world.telegram.say(USER, "go on");
    world.discord.identified(1).await;
    world.discord.say("7", &world.discord.dm("7"), "go on");
    world.slack.opened(1).await;
    world.slack.say("U7", "D7", None, "go on");
    let posted = world.telegram.wait_for("May I").await;
    assert_eq!(
        posted.request()["link_preview_options"]["is_disabled"],
        true
    );
    assert_eq!(world.discord.wait_for("May I").await.request()["flags"], 4);
    let on_slack = world.slack.wait_for("May I").await;
    assert_eq!(on_slack.request()["unfurl_links"], false);
    assert_eq!(on_slack.request()["unfurl_media"], false);
}
