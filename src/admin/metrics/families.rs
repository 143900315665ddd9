//! Collecting series, and writing them in Prometheus's text format.

use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub struct Families(Vec<MetricFamily>);

impl Families {
    pub fn counters(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = Metric>) {
        self.add(MetricType::COUNTER, name, help, series);
    }

    pub fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = Metric>) {
        self.add(MetricType::GAUGE, name, help, series);
    }

    /// A counter without labels.
    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.counters(name, help, [series(&[], value as f64)]);
    }

    /// A gauge without labels.
    pub fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.gauges(name, help, [series(&[], value)]);
    }

    pub fn add(&mut self, kind: MetricType, name: &str, help: &str, series: impl IntoIterator<Item = Metric>) {
        let mut family = MetricFamily::default();
        family.set_name(if name.starts_with("process_") { name.into() } else { format!("internal_router_{name}") });
        family.set_help(help.into());
        family.set_field_type(kind);
        family.set_metric(series.into_iter().collect());
        self.0.push(family);
    }

    pub fn encode(mut self) -> String {
        // The encoder's only objection is to a family without series.
        self.0.retain(|family| !family.get_metric().is_empty());
        prometheus::TextEncoder::new().encode_to_string(&self.0).unwrap_or_default()
    }
}

pub fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pair = |(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).into());
        pair.set_value((*value).into());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

pub fn series(labels: &[(&str, &str)], value: f64) -> Metric {
    // The family's type says which of the two is written.
    let (mut metric, mut counter, mut gauge) = (labelled(labels), proto::Counter::default(), proto::Gauge::default());
    counter.set_value(value);
    gauge.set_value(value);
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric
}
