//! An account's queue of sends: who goes first, and what can be taken out while it waits.

use lanegate_testkit::Script;

use crate::parked::on_both_stores;
use crate::world::{USER, World};

impl World {
    /// Adds `count` rows to the outbox of a gateway that is not running. `columns` are the SQL for
    /// each row's platform, chat, kind and text, in which `n` is its number.
    pub(crate) async fn fill_outbox(&self, count: u32, columns: &str) {
        self.cli(&["outbox"]).await;
        let sql = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers
                                            WHERE n < {count})
             INSERT INTO outbox (scope, account, queued_at, platform, chat_id, kind, text)
             SELECT 'gateway', 'default', unixepoch() * 1000, {columns} FROM numbers"
        );
        let database = rusqlite::Connection::open(self.path("lanegate.db")).unwrap();
        database.execute(&sql, []).unwrap();
    }

    fn count_sent(&self, words: &str) -> usize {
        let posted = self.telegram.posted();
        posted.iter().filter(|it| it.text().contains(words)).count()
    }
}

#[tokio::test]
async fn answers_overtake_a_mass_send_and_dropping_it_stops_the_rows_that_wait() {
    let world = World::new("telegram.pace = true\ntelegram.allow_all = true").await;
    // That is more chats than there may be workers, and takes seven minutes at Telegram's pace.
    world
        .fill_outbox(12_000, "'telegram', 20000 + n, 'reply', 'announcement'")
        .await;
    let _gateway = world.run();
    world.telegram.wait_for("announcement").await;

    // The first of these waits at the end of the queue, and the second is still on disk.
    for recipient in [20_990, 31_999] {
        world.telegram.say(recipient, &format!("I am {recipient}"));
    }
    world.delivered(&world.telegram.say(USER, "hi")).await;
    for recipient in [20_990, 31_999] {
        let answer = format!("re: I am {recipient}");
        world.telegram.wait_for(&answer).await;
        assert_eq!(world.texts_in(recipient), ["announcement", &answer]);
    }
    assert!(world.count_sent("announcement") < 900);

    world.cli(&["outbox", "drop", "--all"]).await;
    let before = world.count_sent("announcement");
    // This one lines up behind all that were waiting.
    world.cli(&["send", "--chat", "5", "sorry"]).await;
    world.telegram.wait_for("sorry").await;
    let under_way = world.count_sent("announcement") - before;
    assert!(under_way <= 64, "{under_way} more were sent");
}

#[tokio::test]
async fn stop_ends_an_answer_that_is_being_delivered_and_says_so() {
    on_both_stores(async |store| {
        let (world, _gateway) = World::running(&format!("telegram.pace = true\n{store}")).await;
        let endless = "again and again. ".repeat(12_000) + "the end";
        world.model.script("go on", Script::Answer(endless));
        let message = world.telegram.say(USER, "go on");
        world.outcome_is(&message, "replied").await;
        world.telegram.wait_for("again and").await;

        world.delivered(&world.telegram.say(USER, "/stop")).await;
        let texts = world.texts_in(USER);
        assert_eq!(texts.last().unwrap(), "Stopped sending the answer.");
        assert_eq!(world.count_sent("the end"), 0);
        let output = world.cli(&["outbox"]).await;
        assert_eq!(output.out, "Everything has been delivered.\n");
    })
    .await;
}
