use opentelemetry::KeyValue;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};

/// A meter provider whose figures a test can read.
pub struct Metrics {
    pub provider: SdkMeterProvider,
    exporter: InMemoryMetricExporter,
}

impl Metrics {
    pub fn new() -> Self {
        let exporter = InMemoryMetricExporter::default();
        Self { provider: SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build(), exporter }
    }

    /// Attributes and value of each point on the meter `Relayer`. A histogram's value is its count.
    pub fn points(&self, name: &str) -> Vec<(String, f64)> {
        self.exporter.reset();
        self.provider.force_flush().unwrap();
        let exported = self.exporter.get_finished_metrics().unwrap();
        let scopes = exported.iter().flat_map(|resource| resource.scope_metrics());
        let mut metrics = scopes.filter(|scope| scope.scope().name() == "Relayer").flat_map(|scope| scope.metrics());
        macro_rules! points {
            ($data:ident, $value:ident) => {
                $data.data_points().map(|point| (listed(point.attributes()), point.$value() as f64)).collect()
            };
        }
        match metrics.find(|metric| metric.name() == name).map(|metric| metric.data()) {
            Some(AggregatedMetrics::U64(MetricData::Sum(sum))) => points!(sum, value),
            Some(AggregatedMetrics::U64(MetricData::Gauge(gauge))) => points!(gauge, value),
            Some(AggregatedMetrics::F64(MetricData::Gauge(gauge))) => points!(gauge, value),
            Some(AggregatedMetrics::F64(MetricData::Histogram(histogram))) => points!(histogram, count),
            _ => Vec::new(),
        }
    }

    pub fn total(&self, name: &str) -> f64 {
        self.points(name).iter().map(|(_, value)| value).sum()
    }
}

fn listed<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> String {
    attributes.map(|pair| format!("{}={}", pair.key, pair.value)).collect::<Vec<_>>().join(" ")
}
