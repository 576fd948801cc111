//! What other people's text and other sites cannot do to the page.

use lanegate_testkit::Fault;
use serde_json::json;

use super::{DESKTOP, Setup, from, in_both_setups};
use crate::listener::TOKEN;
use crate::support::has_program;
use crate::world::{STRANGER, USER, World};

const HOSTILE: &str = r#"<img src=x onerror="window.hit=1"><script>window.hit=1</script>"#;
pub(super) const QUOTING_PLUGIN: &str = "
def check(text, **_):
    if 'fine' not in text:
        raise ValueError(text)

def register(ctx):
    ctx.register_hook('post_gateway_admission', check)
";

#[tokio::test]
async fn hostile_text_stays_text_and_keeps_its_direction_to_itself() {
    in_both_setups(async |setup| {
        let world = World::new(&setup.with("plugins.enabled = ['quoting']")).await;
        world.plugin("quoting", QUOTING_PLUGIN);
        let (_gateway, _, browser) = setup.open(&world).await;
        // The first mark would end any isolation, and the second reverses what follows.
        let name = format!("\u{2069}\u{202e}{HOSTILE}");
        world.delivered(&world.telegram.say_with(STRANGER, "hi", from(STRANGER, &name))).await;
        let hebrew = format!("ראשון {} fine", "שלום ".repeat(200));
        world.delivered(&world.telegram.say(USER, &hebrew)).await;
        let refusal = Fault::Refuse(403, format!("Forbidden: {HOSTILE}"));
        world.telegram.fail_next("sendMessage", refusal);
        let text = format!("{HOSTILE}\u{202e}{}", "W".repeat(300));
        world.telegram.say_with(USER, &text, from(USER, &name));

        let is_harmless = "!window.hit && !document.querySelector('body script, main img, dialog img')
            && !document.body.innerText.includes('\u{202e}')";
        for (tab, part) in [
            ("Deliveries", "#stuck"),
            ("Overview", "#hooks"),
            ("People", "#pairing"),
            ("Conversations", "#messages"),
        ] {
            browser.open_tab(tab).await;
            browser.shows(part, "<img src=x onerror=").await;
            browser.looks_right(&format!("hostile-{tab}")).await;
            assert_eq!(browser.value(is_harmless).await, true, "{tab}");
        }
        let first_word_is_seen = "(() => {
            const said = [...document.querySelectorAll('.said')].find(p => p.innerText.startsWith('ראשון'));
            const range = new Range();
            range.setStart(said.firstChild, 0);
            range.setEnd(said.firstChild, 5);
            const [word, box] = [range, said].map(each => each.getBoundingClientRect());
            return Math.abs(word.right - box.right) < 2 && word.bottom <= box.bottom;
        })()";
        assert_eq!(browser.value(first_word_is_seen).await, true);

        browser.press(".hit", "WWWW", "why").await;
        for text in [HOSTILE, "post_gateway_admission quoting", "by allow_users", "send reply"] {
            browser.shows("#why", text).await;
        }
        browser.looks_right("hostile-why").await;
        assert_eq!(browser.value(is_harmless).await, true);
    })
    .await;
}

#[tokio::test]
async fn another_site_in_the_same_browser_can_neither_read_nor_press() {
    if !has_program("chromedriver") {
        return;
    }
    let setup = Setup::new(DESKTOP, "");
    let world = World::new(&setup.config).await;
    let (_gateway, api, browser) = setup.open(&world).await;
    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    let request = world.json(&["pairing"]).await["pending"][0]["request_id"]
        .as_str()
        .unwrap()
        .to_owned();

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let other_site = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async {
        axum::serve(
            listener,
            axum::Router::new().fallback(axum::response::Html("<p>Another site")),
        )
        .await
    });
    browser.go(&other_site).await;
    let url = &api.url;
    let approve = format!("{}/dashboard/pairing/telegram/{request}/approve", api.url);
    // Not even with the token, which the browser would not add by itself.
    let attempts = format!(
        "Promise.allSettled([
            fetch('{url}/dashboard/state', {{ credentials: 'include' }}),
            fetch('{approve}', {{ method: 'POST', mode: 'no-cors', credentials: 'include' }}),
            fetch('{approve}', {{ method: 'POST',
                headers: {{ Authorization: 'Bearer {TOKEN}' }} }}),
        ]).then(results => results.map(result => result.status))"
    );
    assert_eq!(
        browser.value(&attempts).await,
        json!(["rejected", "rejected", "rejected"])
    );
    assert_eq!(world.json(&["pairing"]).await["approved"], json!([]));

    let frame = format!(
        "new Promise(resolve => {{
            const frame = document.createElement('iframe');
            frame.src = '{url}';
            frame.onload = () => resolve();
            document.body.append(frame);
        }})"
    );
    browser.value(&frame).await;
    assert!(
        json!(browser.errors().await)
            .to_string()
            .contains("frame-ancestors")
    );
}
