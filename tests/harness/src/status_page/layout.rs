//! What fits into a small laptop's window.

use super::{StatusPage, route_row};

impl StatusPage {
    /// Four problems and many refusals leave room for the routes that are down.
    pub async fn a_down_route_is_on_the_first_screen(&self) {
        let browser = &self.browser;
        for number in 0..30 {
            self.be_refused(&format!("unknown{number}")).await;
        }
        browser.resize(1366, 650).await;
        self.load("").await;
        assert!(browser.texts("#problems tr").await.len() >= 4);
        browser.until("document.querySelectorAll('#refusals tbody tr').length >= 30").await;
        assert_eq!(browser.texts(&format!("{} .badge", route_row("empty"))).await, ["down"]);
        self.until_in_window(&route_row("empty")).await;
        self.until_in_window("#problems").await;
        let extent = browser.evaluate("[scrollY, document.documentElement.scrollWidth]").await;
        assert_eq!(extent, serde_json::json!([0, 1366]));
    }
}
