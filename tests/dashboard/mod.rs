//! The dashboard, as HTML and in a browser.

mod access;
mod browser;
mod pages;
mod webdriver;

use crate::cluster::harness::{Cluster, Reply};

fn form(fields: &[(&str, &str)]) -> String {
    let encoded = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    fields.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect::<Vec<_>>().join("&")
}

/// Sends a form with this header, and no token.
fn post_with(cluster: &Cluster, path: &str, header: &str, fields: &[(&str, &str)]) -> Reply {
    let body = form(fields);
    let length = format!("Content-Length: {}", body.len());
    let headers = ["Host: localhost", "Content-Type: application/x-www-form-urlencoded", &length, header];
    cluster.request_with(&format!("POST {path}"), &headers, &body)
}

fn post(cluster: &Cluster, path: &str, fields: &[(&str, &str)]) -> Reply {
    post_with(cluster, path, "Origin: http://localhost", fields)
}

#[track_caller]
fn page(cluster: &Cluster, path: &str) -> String {
    let reply = cluster.request(&format!("GET {path}"), "");
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.body
}

#[track_caller]
fn header<'a>(reply: &'a Reply, name: &str) -> &'a str {
    let value = reply.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap_or_else(|| panic!("there is no {name} in {reply:?}"))
}
