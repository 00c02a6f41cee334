//! Headless Chromium, driven through the `chromedriver` on the path.

use std::process::Command;

use serde_json::{Value, json};
use ureq::Agent;

use crate::support::{PATIENCE, Running, eventually};

/// The browser is to reach nothing but the page.
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,1000",
];
/// WebDriver's name for the id of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    agent: Agent,
    /// Of the session.
    url: String,
    _driver: Running,
}

impl Browser {
    pub fn start() -> Self {
        let driver = Running::start(Command::new("chromedriver").arg("--port=0"));
        let port = loop {
            if let Some((_, port)) = driver.line().split_once("started successfully on port ") {
                break port.trim_end_matches('.').to_string();
            }
        };
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(4 * PATIENCE));
        let url = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { agent: config.build().into(), url, _driver: driver };
        // SAFETY: geteuid takes no arguments and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        // Chromium refuses to run as root in its sandbox.
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.order("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.order("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.order(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// For a file input, the text is a path.
    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        self.order(&format!("{}/value", self.element(selector)), json!({"text": text}));
    }

    /// Waits until the texts of the elements that match, or the values of such fields, are as wanted.
    #[track_caller]
    pub fn await_texts(&self, selector: &str, wanted: impl Fn(&[String]) -> bool) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(each => each.value ?? each.textContent)";
        eventually(&format!("{selector} is as wanted"), || {
            let texts = self.attempt("/execute/sync", json!({"script": script, "args": [selector]})).ok()?;
            serde_json::from_value::<Vec<String>>(texts).ok().filter(|texts| wanted(texts))
        })
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, part: &str) {
        self.await_texts(selector, |texts| texts.iter().any(|text| text.contains(part)));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.order("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What the console has shown since the last call: failed loads, script errors, and breaches of the page's policy.
    pub fn errors(&self) -> Value {
        self.order("/se/log", json!({"type": "browser"}))
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let query = json!({"using": "css selector", "value": selector});
        let found = eventually(&format!("there is a {selector}"), || self.attempt("/element", query.clone()).ok());
        format!("/element/{}", found[ELEMENT].as_str().unwrap())
    }

    #[track_caller]
    fn order(&self, route: &str, body: Value) -> Value {
        self.attempt(route, body).unwrap()
    }

    fn attempt(&self, route: &str, body: Value) -> Result<Value, Value> {
        let request = self.agent.post(format!("{}{route}", self.url)).content_type("application/json");
        let mut reply = request.send(body.to_string()).unwrap();
        let value = serde_json::from_reader::<_, Value>(reply.body_mut().as_reader()).unwrap()["value"].take();
        if reply.status().is_success() { Ok(value) } else { Err(value) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The browser would outlive a driver that is only killed.
        let _ = self.agent.delete(&self.url).call();
    }
}
