//! What stays on the page while other things change.

use super::{OPEN_NAME, Source, StatusPage, Tenant, element, refusal_row, route, route_row};

const SELECTED: &str = "getSelection().toString()";

impl StatusPage {
    /// The selection and the focus stay with their rows when others arrive, and when they move.
    pub async fn rows_keep_their_identity(&self, source: &mut impl Source) {
        let browser = &self.browser;
        self.be_refused("locked2").await;
        self.load("#open=tenants/t01:443").await;
        let focused = format!("{} .route", route_row("t02"));
        browser.evaluate(&format!("{}.focus()", element(&focused))).await;

        let address = self.select(&format!("{} .client code", refusal_row("locked2"))).await;
        self.be_refused("locked3").await;
        source.put(Tenant::new("arrival", &[])).await;
        browser.mentions("#refusals tbody tr:first-child", &route("locked3")).await;
        browser.mentions("#routes tbody tr:first-child", &route("arrival")).await;
        assert_eq!(browser.evaluate(SELECTED).await, address);
        let selected_row = "getSelection().anchorNode.parentElement.closest('tr').innerText";
        assert!(browser.evaluate(selected_row).await.as_str().unwrap().contains("locked2"));

        // Both routes go down, so their rows move to the top, and the open one gains a notice.
        self.select(".details [data-key=settings] code").await;
        for name in ["t01", "t02"] {
            source.put(Tenant::new(name, &[])).await;
        }
        for name in ["t01", "t02"] {
            browser.shows(&format!("{} .badge", route_row(name)), &["down"]).await;
        }
        assert_eq!(browser.evaluate(SELECTED).await, "t01.seed.example.com");
        browser.press_enter().await;
        browser.shows(OPEN_NAME, &[&route("t02")]).await;
    }

    /// A hundred refusals of one route are one row, and a scanner's hide no route's.
    pub async fn repeats_are_counted_and_hide_no_other_route(&self) {
        self.be_refused("locked4").await;
        for _ in 0..100 {
            self.be_refused("empty").await;
        }
        for number in 0..110 {
            self.be_refused(&format!("scan{number}")).await;
        }
        self.load("").await;
        let browser = &self.browser;
        browser.shows(&format!("{} .times", refusal_row("empty")), &["100×"]).await;
        browser.shows(&format!("{} .times", refusal_row("locked4")), &["1×"]).await;
        browser.click(&format!("{} .route", route_row("empty"))).await;
        browser.shows(".details .times", &["100×"]).await;
    }

    /// The problems and the routes' states stay when `spoil` adds a problem with this `reason`.
    pub async fn problems_outlast(&self, spoil: impl Future<Output = ()>, reason: &str) {
        let browser = &self.browser;
        self.load("").await;
        let before = browser.texts("#problems tr").await;
        assert!(before.len() >= 4, "{before:?}");
        spoil.await;
        browser.mentions("#problems .badge", reason).await;
        let mut after = browser.texts("#problems tr").await;
        after.retain(|row| !row.starts_with(reason));
        assert_eq!(after, before);
        assert_eq!(browser.texts(&format!("{} .badge", route_row("locked"))).await, ["impaired"]);
    }

    /// Selects an element's text, and returns it.
    async fn select(&self, selector: &str) -> String {
        let text = format!("{}?.firstChild", element(selector));
        self.browser.until(&format!("{text} !== undefined")).await;
        let select = format!("getSelection().setBaseAndExtent({text}, 0, {text}, {text}.length)");
        self.browser.evaluate(&select).await;
        let selected = self.browser.evaluate(SELECTED).await.as_str().unwrap().to_owned();
        assert_ne!(selected, "");
        selected
    }
}
