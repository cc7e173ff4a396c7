//! Headless Chromium, driven through WebDriver. For tests inside `net::isolated`.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{self, Process};
use crate::{ports, tools, wait};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --hide-scrollbars";

/// The keys that WebDriver gives these characters to.
const ENTER: &str = "\u{e007}";
const SELECT_ALL_AND_DELETE: &str = "\u{e009}a\u{e000}\u{e003}";

/// A browser with one tab.
pub struct Browser {
    session: String,
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    /// Starts it with an empty page.
    pub async fn start() -> Self {
        let port = ports::free();
        let folder = TempDir::new().unwrap();
        let mut command = tools::command("chromedriver");
        let driver =
            Process::start(command.arg(format!("--port={port}")).env("TMPDIR", folder.path()));
        driver.until_output("started successfully").await;

        let mut flags: Vec<String> = FLAGS.split(' ').map(Into::into).collect();
        flags.push(format!("--user-data-dir={}/profile", folder.path().display()));
        // Chromium refuses to start its sandbox as root, which a test is in its own namespaces.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let options = json!({
            "goog:chromeOptions": { "binary": tools::find("chromium"), "args": flags },
            "goog:loggingPrefs": { "browser": "WARNING" },
        });
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { session, _driver: driver, _folder: folder };
        let created = browser.post("", json!({ "capabilities": { "alwaysMatch": options } })).await;
        browser.session += &format!("/{}", created["sessionId"].as_str().unwrap());
        browser.resize(1280, 940).await;
        browser
    }

    /// Opens a path of a port on loopback. As in the address bar, a new fragment loads no new page.
    pub async fn open(&self, port: u16, path: &str) {
        self.post("/url", json!({ "url": format!("http://localhost:{port}{path}") })).await;
    }

    /// Leaves the page for an empty one.
    pub async fn leave(&self) {
        self.post("/url", json!({ "url": "about:blank" })).await;
    }

    /// Presses the browser's Back button.
    pub async fn back(&self) {
        self.post("/back", json!({})).await;
    }

    /// Presses the browser's Forward button.
    pub async fn forward(&self) {
        self.post("/forward", json!({})).await;
    }

    /// Loads the page again.
    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    /// The value of a JavaScript expression.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    /// The visible text of each element that `selector` matches.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let all =
            format!("[...document.querySelectorAll({})].map(it => it.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&all).await).unwrap()
    }

    /// Waits until those texts are `expected`.
    pub async fn shows(&self, selector: &str, expected: &[&str]) {
        let what = format!("{selector} shows {expected:?}");
        self.until_texts(&what, selector, |texts| texts == expected).await;
    }

    /// Waits until one of those texts contains `part`.
    pub async fn mentions(&self, selector: &str, part: &str) {
        let what = format!("{selector} mentions {part:?}");
        self.until_texts(&what, selector, |texts| texts.iter().any(|it| it.contains(part))).await;
    }

    /// Waits until a JavaScript expression is true.
    pub async fn until(&self, expression: &str) {
        wait::until(expression, async || self.evaluate(expression).await == true).await;
    }

    /// Clicks the first element that `selector` matches.
    pub async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    /// Types `text` over what the search box holds.
    pub async fn search(&self, text: &str) {
        let keys = json!({ "text": format!("{SELECT_ALL_AND_DELETE}{text}") });
        self.post(&format!("{}/value", self.element("#search").await), keys).await;
    }

    /// Like [`Self::search`], but all of the text arrives at once.
    pub async fn paste_search(&self, text: &str) {
        self.evaluate("document.querySelector('#search').select()").await;
        self.devtools("Input.insertText", json!({ "text": text })).await;
    }

    /// Presses Enter on whatever has the focus.
    pub async fn press_enter(&self) {
        let keys = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": ENTER }));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": keys });
        self.post("/actions", json!({ "actions": [keyboard] })).await;
    }

    /// Sets the size of the window's content.
    pub async fn resize(&self, width: u32, height: u32) {
        let metrics =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features })).await;
    }

    /// A PNG of the window, as a string in Base64.
    pub async fn screenshot(&self) -> Value {
        self.devtools("Page.captureScreenshot", json!({})).await["data"].take()
    }

    /// Errors and warnings since the last call: exceptions, failed loads, breaches of the policy.
    pub async fn console_errors(&self) -> Vec<Value> {
        serde_json::from_value(self.post("/se/log", json!({ "type": "browser" })).await).unwrap()
    }

    /// Prints each new result, so that a test which times out shows what the page had.
    async fn until_texts(&self, what: &str, selector: &str, holds: impl Fn(&[String]) -> bool) {
        let mut last = None;
        wait::until(what, async || {
            let texts = self.texts(selector).await;
            if holds(&texts) {
                return true;
            }
            if last.as_ref() != Some(&texts) {
                println!("not yet: {what}: {:?}", &texts[..texts.len().min(6)]);
            }
            last = Some(texts);
            false
        })
        .await;
    }

    async fn element(&self, selector: &str) -> String {
        let found =
            self.post("/element", json!({ "using": "css selector", "value": selector })).await;
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters })).await
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let url = format!("{}{path}", self.session);
        let mut curl = tools::command("curl");
        let reply = process::run(curl.args(["-sS", &url, "--data-raw", &body.to_string()])).await;
        let value = serde_json::from_str::<Value>(&reply).unwrap()["value"].take();
        assert!(value["error"].is_null(), "{path} {body}: {}", value["message"]);
        value
    }
}
