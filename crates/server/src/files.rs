//! The files that are built into the binary: the dashboard's page, and the API's description.

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

const INDEX: &str = include_str!("page/index.html");
const OPENAPI: &str = include_str!("../openapi.yaml");

/// Pairs the path of each file in the folder `page` with its text.
macro_rules! page_files {
    ($($name:literal,)*) => {
        [$((concat!("/page/", $name), include_str!(concat!("page/", $name)))),*]
    };
}

const PAGE_FILES: &[(&str, &str)] = &page_files![
    "actions.js",
    "api.js",
    "base.css",
    "dom.js",
    "format.js",
    "header.js",
    "icon.svg",
    "location.js",
    "main.js",
    "parts.js",
    "plot.js",
    "search-form.js",
    "views.css",
    "views/audit.js",
    "views/conversations.js",
    "views/deliveries.js",
    "views/desk.js",
    "views/overview.js",
    "views/people.js",
    "views/schedules.js",
    "views/spending.js",
    "views/transcript.js",
    "why.js",
];

/// The page's files hold no data, so they need no token.
pub(crate) fn page<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut routes = Router::new();
    for &(path, text) in PAGE_FILES.iter().chain(&[("/", INDEX)]) {
        let serve = move || async move { ([(CONTENT_TYPE, media_type(path))], text) };
        routes = routes.route(path, get(serve));
    }
    routes
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit_once('.') {
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

pub(crate) async fn openapi() -> Json<Value> {
    Json(serde_saphyr::from_str(OPENAPI).unwrap_or_default())
}
