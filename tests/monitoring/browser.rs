//! Headless Chromium, driven through WebDriver. For tests inside `net::isolated`.

use std::path::Path;

use k8s_openapi::ByteString;
use seedgate_harness::process::Process;
use seedgate_harness::{ports, proxy, tools, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{curl, list};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --hide-scrollbars";

pub(crate) struct Browser {
    session: String,
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    pub(crate) async fn start() -> Self {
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

    /// Opens a path of the proxy's admin port.
    pub(crate) async fn open(&self, proxy: &proxy::Proxy, path: &str) {
        self.post("/url", json!({ "url": format!("http://localhost:{}{path}", proxy.admin) }))
            .await;
    }

    pub(crate) async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    /// The value of a JavaScript expression.
    pub(crate) async fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    /// The visible text of each element that `selector` matches.
    pub(crate) async fn texts(&self, selector: &str) -> Vec<String> {
        let all =
            format!("[...document.querySelectorAll({})].map(it => it.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&all).await).unwrap()
    }

    /// Waits until those texts are `expected`.
    pub(crate) async fn shows(&self, selector: &str, expected: &[&str]) {
        let what = format!("{selector} shows {expected:?}");
        wait::until(&what, async || self.texts(selector).await == expected).await;
    }

    /// Waits until one of those texts contains `part`.
    pub(crate) async fn mentions(&self, selector: &str, part: &str) {
        let found = async || self.texts(selector).await.iter().any(|text| text.contains(part));
        wait::until(&format!("{selector} mentions {part:?}"), found).await;
    }

    pub(crate) async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    /// Types `text` over what the search box holds.
    pub(crate) async fn search(&self, text: &str) {
        const SELECT_ALL_AND_DELETE: &str = "\u{e009}a\u{e000}\u{e003}";
        let keys = json!({ "text": format!("{SELECT_ALL_AND_DELETE}{text}") });
        self.post(&format!("{}/value", self.element("#search").await), keys).await;
    }

    pub(crate) async fn resize(&self, width: u32, height: u32) {
        let metrics =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// `light` or `dark`.
    pub(crate) async fn prefer(&self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features })).await;
    }

    pub(crate) async fn screenshot(&self, path: &Path) {
        let mut picture = self.devtools("Page.captureScreenshot", json!({})).await;
        let ByteString(png) = serde_json::from_value(picture["data"].take()).unwrap();
        std::fs::write(path, png).unwrap();
    }

    /// Errors and warnings since the last call: exceptions, failed loads, breaches of the policy.
    pub(crate) async fn console_errors(&self) -> Vec<Value> {
        list(&self.post("/se/log", json!({ "type": "browser" })).await).to_vec()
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
        let value = curl(&[&url, "--data-raw", &body.to_string()]).await["value"].take();
        assert!(value["error"].is_null(), "{path} {body}: {}", value["message"]);
        value
    }
}
