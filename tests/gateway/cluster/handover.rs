//! Nodes that have their database, but cannot reach a platform.

use lanegate_testkit::Fault;

use super::{Cluster, SHORT_LEASE};
use crate::world::{OTHER, USER};

#[tokio::test]
async fn a_node_that_cannot_receive_hands_the_account_to_one_that_can() {
    let Some(cluster) = Cluster::new(SHORT_LEASE).await else {
        return;
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let broken_url = format!("http://{}", listener.local_addr().unwrap());
    let proxy = axum::Router::new().fallback(async || axum::http::StatusCode::BAD_GATEWAY);
    tokio::spawn(async { axum::serve(listener, proxy).await });

    let config = cluster.read("config.toml");
    let broken_config = config.replace(cluster.telegram.url(), &broken_url);
    cluster.write("config.toml", &broken_config);
    let mut cut_off = cluster.node().await;
    cut_off.logs("HTTP 502").await;
    cluster.write("config.toml", &config);
    let _healthy = cluster.node().await;

    cluster.delivered(&cluster.telegram.say(USER, "hi")).await;
    cut_off.logs("lets another node try").await;
    let nodes = cluster.json(&["nodes"]).await;
    assert!(nodes[1]["accounts"].to_string().contains("telegram"));
}

#[tokio::test]
async fn a_node_that_receives_but_cannot_send_hands_the_account_over_too() {
    let Some(cluster) = Cluster::new(&format!("{SHORT_LEASE}\ntelegram.streaming = false")).await
    else {
        return;
    };
    let (mut holder, mut other) = cluster.split(&[]).await;
    // Two chats take longer than the node's patience to use these up.
    for _ in 0..12 {
        let fault = Fault::Refuse(502, "Bad Gateway".into());
        cluster.telegram.fail_next("sendMessage", fault);
    }
    let messages = [USER, OTHER].map(|user| cluster.telegram.say(user, "hi"));
    holder.logs("lets another node try").await;
    other.logs("telegram: connected").await;
    for message in &messages {
        cluster.delivered(message).await;
    }
    assert_eq!(cluster.texts_in(USER), ["re: hi"]);
}
