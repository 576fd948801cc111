//! The dashboard, in a real browser.

use lanegate_testkit::Fault;
use serde_json::json;

use crate::browser::Browser;
use crate::listener::{Api, LISTENING, TOKEN};
use crate::support::has_program;
use crate::world::{OTHER, STRANGER, USER, World};

const HOSTILE: &str = r#"<img src=x onerror="window.hit=1"><script>window.hit=1</script>"#;

async fn signed_in(api: &Api) -> Browser {
    let browser = Browser::open().await;
    browser.go(&api.url).await;
    browser.shows("#sign-in", "http.token").await;
    browser.write("#token", "wrong\n").await;
    browser.shows("#refusal", "not the gateway's").await;
    browser.write("#token", &format!("{TOKEN}\n")).await;
    browser.shows("#status", "Healthy").await;
    browser
}

#[tokio::test]
async fn an_operator_sees_and_fixes_problems_and_hostile_text_stays_text() {
    if !has_program("chromedriver") {
        return;
    }
    let world = World::new(&format!("{LISTENING}\nplugins.enabled = ['quoting']")).await;
    world.plugin(
        "quoting",
        "
def fail(text, **_):
    raise ValueError(text)

def register(ctx):
    ctx.register_hook('post_gateway_admission', fail)
",
    );
    let mut gateway = world.run();
    let browser = signed_in(&Api::of(&mut gateway).await).await;
    browser.shows("#messages", "No message yet").await;
    browser.shows("#platforms", "telegram connected").await;
    browser.fits("empty").await;

    let _hold = world.model.hold("slow");
    world.telegram.say(OTHER, "slow");
    world.model.asked("slow", 1).await;
    let from = json!({ "from": { "id": STRANGER, "is_bot": false, "first_name": HOSTILE } });
    let message = world.telegram.say_with(STRANGER, "hi", from);
    world.delivered(&message).await;
    world.telegram.fail_next(
        "sendMessage",
        Fault::Refuse(403, format!("Forbidden: {HOSTILE}")),
    );
    world
        .telegram
        .say(USER, &format!("{HOSTILE}\u{202e}{}", "W".repeat(300)));
    for panel in ["#stuck", "#messages", "#pairing", "#hooks"] {
        browser.shows(panel, HOSTILE).await;
    }
    browser
        .shows("#lanes", &format!("telegram:dm:{OTHER}"))
        .await;
    let drawn = browser
        .value("['#rate rect', '#latency path[d^=M]'].every(css => document.querySelector(css))")
        .await;
    assert_eq!(drawn, true);
    browser.fits("busy").await;

    browser.click("#messages button").await;
    for text in [
        HOSTILE,
        "post_gateway_admission quoting",
        "by allow_users",
        "send reply",
    ] {
        browser.shows("#why", text).await;
    }
    browser.fits("waterfall").await;
    let planted = browser
        .value(
            "[window.hit, document.querySelectorAll('body script, main img, dialog img').length]",
        )
        .await;
    assert_eq!(planted, json!([null, 0]));
    browser.click("#why form button").await;

    browser.click("#stuck button.main").await;
    world.telegram.wait_for("WWWW").await;
    browser.shows("#stuck", "Nothing is stuck").await;
    browser.click("#pairing button").await;
    browser.shows("#pairing", "Nobody is waiting").await;
    let message = world.telegram.say(STRANGER, "now?");
    world.outcome_is(&message, "replied").await;
    browser.write("#search-for", "404").await;
    browser
        .shows("#messages", "No message of the last 7 days")
        .await;
    assert_eq!(json!(browser.errors().await), json!([]));

    gateway.kill().await;
    browser.shows("#status", "No answer from the gateway").await;
}

#[tokio::test]
async fn another_site_in_the_same_browser_can_neither_read_nor_press() {
    if !has_program("chromedriver") {
        return;
    }
    let (world, _gateway, api) = World::listening("").await;
    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    let request = world.json(&["pairing"]).await["pending"][0]["request_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let browser = signed_in(&api).await;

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
