//! The monitoring files and the status page, against real Prometheus, promtool and Chromium.

mod dashboard;
mod fleet;
mod page;
mod page_checks;
mod prometheus;
mod promtool;
mod server;

use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use seedgate_harness::browser::Browser;
use serde_json::Value;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read_yaml(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(repository(path)).unwrap()).unwrap()
}

/// Leaves a picture of the browser's window in `target/tmp`.
async fn save_screenshot(browser: &Browser, name: &str) {
    let ByteString(png) = serde_json::from_value(browser.screenshot().await).unwrap();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("status-page-{name}.png"));
    std::fs::write(path, png).unwrap();
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
