//! Metrics of the hub and the agent, made anew for each scrape from the live state.

use std::collections::BTreeMap;
use std::sync::Mutex;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// Counts events by their outcome.
#[derive(Default)]
pub(crate) struct Outcomes(Mutex<BTreeMap<&'static str, u64>>);

pub(crate) struct Page(Registry);

impl Outcomes {
    pub(crate) fn count(&self, outcome: &'static str) {
        *self.0.lock().unwrap().entry(outcome).or_default() += 1;
    }

    pub(crate) fn samples(&self, labels: Labels) -> Vec<(Labels, u64)> {
        let labelled = |outcome: &str| [labels.clone(), vec![("outcome", outcome.into())]].concat();
        self.0.lock().unwrap().iter().map(|(outcome, count)| (labelled(outcome), *count)).collect()
    }
}

impl Page {
    pub(crate) fn new(prefix: &'static str) -> Self {
        Self(Registry::with_prefix(prefix))
    }

    pub(crate) fn gauge(&mut self, name: &str, help: &str, value: i64) {
        let gauge = Gauge::<i64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }

    pub(crate) fn gauges(
        &mut self,
        name: &str,
        help: &str,
        samples: impl Iterator<Item = (Labels, usize)>,
    ) {
        let family = Family::<Labels, Gauge>::default();
        samples.for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value as i64));
        self.0.register(name, help, family);
    }

    pub(crate) fn counters(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        let family = Family::<Labels, Counter>::default();
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }

    /// In the OpenMetrics text format.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.0).expect("a String takes any text");
        text
    }
}
