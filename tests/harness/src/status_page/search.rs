//! The search for what an operator has copied from elsewhere.

use super::StatusPage;

impl StatusPage {
    /// A server finds the route that it reaches and no other, and an address matches whole.
    pub async fn a_pasted_server_finds_exactly_its_route(&self) {
        let port = self.sni.port();
        let server = |name: &str| format!("{name}.seed.example.com:{port}");
        self.be_refused("rod").await;
        self.be_refused("xrod").await;
        self.load("").await;
        // Each result differs from the one before, so none can be left over from that.
        for (text, found) in [
            (format!("https://{}", server("prod")), &["prod"][..]),
            (format!("https://{}", server("rod")), &[]),
            (server("prod"), &["prod"]),
            (format!("https://seed.example.com:{port}"), &[]),
            (format!("\"https://{}/\"", server("PROD")), &["prod"]),
            ("10.250.0.20".into(), &["nonprod"]),
            (format!("    server: https://{}", server("prod")), &["prod"]),
            ("10.250.0.200:7443".into(), &["preprod"]),
            ("prod.seed.example.com".into(), &["prod"]),
            ("prod".into(), &["nonprod", "preprod", "prod"]),
            ("10.250.0.2".into(), &["prod"]),
            ("rod.seed.example.com".into(), &[]),
        ] {
            self.browser.paste_search(&text).await;
            self.shows_routes(found).await;
        }
        let remarks = self.browser.texts("#routes .remark").await;
        assert_eq!(remarks, ["No route answers to rod.seed.example.com."]);
        self.browser.shows("#refusals .name code", &["rod.seed.example.com"]).await;
    }
}
