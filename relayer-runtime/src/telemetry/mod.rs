//! Spans, metrics, and the record of what is failing.

mod metrics;
pub(crate) mod trace;
mod vitals;

pub(crate) use metrics::{ConsumerMetrics, DispatchMetrics, METER};
pub(crate) use vitals::Vitals;
