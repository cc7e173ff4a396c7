//! What the page says of a refusal and of a dead backend.

use super::{OPEN_NAME, StatusPage, refusal_row, route, route_row};

impl StatusPage {
    /// A refusal has a sentence, and a link that leads to its route's allow-list.
    pub async fn a_refusal_is_explained_and_leads_to_its_route(&self) {
        let browser = &self.browser;
        let row = refusal_row("locked");
        self.be_refused("locked").await;
        self.load("").await;
        browser.mentions(&row, "The client's address is not on the route's allow-list.").await;
        browser.click("#to-refusals").await;
        self.until_in_window("#refusals .heading").await;
        browser.click(&format!("{row} a")).await;
        browser.shows(OPEN_NAME, &[&route("locked")]).await;
        self.until_in_window("#routes .open").await;
        browser.mentions(".details [data-key=settings]", "nobody").await;
    }

    /// One client tries three of five dead backends. Each shows the time of its failure, and a
    /// sentence that ends with `failure`.
    pub async fn a_route_with_five_dead_backends_is_down(&self, failure: &str) {
        let browser = &self.browser;
        self.be_refused("dead").await;
        self.load("#open=tenants/dead:443").await;
        assert_eq!(browser.texts(&format!("{} .badge", route_row("dead"))).await, ["down"]);
        browser.mentions(".details .notice", "failed on each backend that it tried").await;
        let backends = browser.texts(".details [data-key=backends] tr").await;
        let count = |part: &str| backends.iter().filter(|text| text.contains(part)).count();
        let parts = [failure, " ago", "no failure seen"];
        assert_eq!(parts.map(count), [3, 3, 2], "{backends:?}");
        browser.mentions(&refusal_row("dead"), failure).await;
    }
}
