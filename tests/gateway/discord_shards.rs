//! A Discord bot that is in too many servers for one session.

use lanegate_testkit::Cut;

use crate::discord::{CHANNEL, connected};
use crate::support::texts;
use crate::world::World;

const CONFIG: &str = "discord.pace = false\ndiscord.auto_thread = false";
/// With two shards, this server belongs to the second. Its id is 1 << 22.
const SECOND_SERVER: &str = "4194304";

#[tokio::test]
async fn shards_begin_at_discords_pace_and_one_that_is_lost_reopens_alone_and_catches_up() {
    let world = World::new(CONFIG).await;
    let discord = &world.discord;
    discord.require_shards(2, 1);
    let far = discord.add_server(SECOND_SERVER);
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    assert_eq!(discord.identified(2).await, (2, 0));

    discord.cut_shard(1, Cut::Code(4009));
    let missed = discord.say("7", &far, "<@9000> missed");
    gateway.logs("1 of 2 shards are connected. Shard 1").await;
    world
        .delivered(&discord.say("7", &discord.dm("7"), "meanwhile"))
        .await;
    world.delivered(&missed).await;
    gateway.logged_after("discord: connected", 2).await;
    assert_eq!(discord.identified(3).await, (3, 0));

    discord.cut_shard(1, Cut::Abrupt);
    world
        .delivered(&discord.say("7", &far, "<@9000> resumed"))
        .await;
    assert_eq!(discord.identified(3).await, (3, 1));
    assert_eq!(texts(discord).len(), 3);
    let menus = discord.called("PUT /applications/N/commands", 1).await;
    assert_eq!(menus.len(), 1);
}

#[tokio::test]
async fn a_working_shard_does_not_hide_what_a_lost_one_has_missed_from_the_next_start() {
    let world = World::new(CONFIG).await;
    let discord = &world.discord;
    discord.require_shards(2, 2);
    let far = discord.add_server(SECOND_SERVER);
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;

    discord.refuse_sessions(Some(Cut::Abrupt));
    discord.cut_shard(1, Cut::Code(4009));
    let missed = discord.say("7", &far, "<@9000> missed");
    world
        .delivered(&discord.say("7", CHANNEL, "<@9000> later"))
        .await;
    gateway.kill().await;

    discord.refuse_sessions(None);
    let _gateway = world.run();
    world.delivered(&missed).await;
    assert_eq!(texts(discord), ["re: later", "re: missed"]);
}

#[tokio::test]
async fn a_bot_that_outgrows_one_shard_opens_as_many_as_discord_then_asks_for() {
    let (world, mut gateway) = connected("discord.auto_thread = false").await;
    let discord = &world.discord;
    let far = discord.add_server(SECOND_SERVER);
    discord.require_shards(2, 2);
    discord.cut(Cut::Code(4011));
    gateway.logs("Discord now asks for 2 shards").await;
    gateway.logged_after("discord: connected", 2).await;
    world.delivered(&discord.say("7", &far, "<@9000> hi")).await;
    assert_eq!(discord.identified(3).await, (3, 0));
}
