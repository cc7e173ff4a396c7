//! The view in the URL: the history, shared links and links that are malformed.

use super::{NAMES, OPEN_NAME, StatusPage, route, route_row};

impl StatusPage {
    /// A search, a filter and an open route are one step each.
    pub async fn back_and_forward_step_through_views(&self) {
        let browser = &self.browser;
        self.load("").await;
        browser.search("pro").await;
        browser.until("location.hash === '#q=pro'").await;
        browser.search("prod").await;
        browser.until("location.hash === '#q=prod'").await;
        browser.click("[data-state=ok]").await;
        browser.shows("#routes [aria-pressed=true]", &["ok"]).await;
        browser.click(&format!("{} .route", route_row("preprod"))).await;
        browser.shows(OPEN_NAME, &[&route("preprod")]).await;

        browser.back().await;
        browser.shows(OPEN_NAME, &[]).await;
        assert_eq!(browser.texts("#routes [aria-pressed=true]").await, ["ok"]);
        browser.back().await;
        browser.shows("#routes [aria-pressed=true]", &["all"]).await;
        self.shows_routes(&["nonprod", "preprod", "prod"]).await;
        browser.back().await;
        browser.mentions("#routes .heading", "1–50 of").await;
        assert_eq!(browser.evaluate("document.querySelector('#search').value").await, "");

        for _ in 0..3 {
            browser.forward().await;
        }
        browser.shows(OPEN_NAME, &[&route("preprod")]).await;
        assert_eq!(browser.evaluate("document.querySelector('#search').value").await, "prod");
    }

    /// The route is in the window, whether it is far down the page, on another, or filtered out.
    pub async fn a_link_shows_its_route_wherever_it_sorts(&self) {
        for (name, others) in [("t35", ""), ("t54", ""), ("prod", "&state=down&offset=500")] {
            self.load(&format!("#open={}{others}", route(name))).await;
            self.browser.shows(OPEN_NAME, &[&route(name)]).await;
            self.until_in_window("#routes .open").await;
            self.until_in_window("#routes .details").await;
        }
        self.load("#open=tenants/gone:443").await;
        self.browser.mentions("#routes .remark", "has no route tenants/gone:443").await;
    }

    /// What is malformed gets its default, and the rest of the link holds.
    pub async fn a_malformed_link_gives_the_default_view(&self) {
        let browser = &self.browser;
        let too_long = format!("#q={}", "x".repeat(40_000));
        for fragment in ["#state=dow", "#sort=size&offset=-1&limit=x&%", "#offset=9999", &too_long]
        {
            self.load(fragment).await;
            assert_eq!(browser.texts("#notices p").await, [""; 0]);
            assert_eq!(browser.texts("#routes [aria-pressed=true]").await, ["all"]);
            assert_eq!(browser.texts(NAMES).await.len(), 50);
            assert_eq!(browser.evaluate("location.hash").await, "");
        }
        browser.open(self.admin, "/#state=dow&offset=99999999999&q=nonprod").await;
        self.shows_routes(&["nonprod"]).await;
    }
}
