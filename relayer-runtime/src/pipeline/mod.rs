//! A consumer's declaration, and the way of one delivery through it: decode, attempt, judge.

mod assemble;
mod builder;
mod catalogue;
mod declaration;
mod policy;
mod processor;
mod standalone;

pub(crate) use assemble::{Assembly, Supplies};
pub use builder::{
    AfterBoundary, AwaitsBoundary, Boundary, Consumer, NeedsBoundary, NeedsHandler, PipelineBuilder, Ready,
};
pub use catalogue::Declared;
pub(crate) use declaration::{Declaration, Endpoint, Settings};
pub(crate) use policy::{Decision, Progress};
pub(crate) use processor::{Prepared, Processor};
pub use standalone::{Dispatcher, Disposition, Pipeline, StandaloneBuilder};

pub use crate::message::Order;
pub use crate::retry::RetryPolicy;
