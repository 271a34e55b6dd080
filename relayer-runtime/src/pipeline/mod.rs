//! A consumer's declaration, and the way of one delivery through it: decode, attempt, judge.

mod assemble;
mod builder;
mod catalogue;
mod declaration;
mod policy;
mod processor;
mod retry;
mod standalone;

pub(crate) use assemble::Assembly;
pub use builder::{
    AfterBoundary, AwaitsBoundary, Boundary, Consumer, NeedsBoundary, NeedsHandler, PipelineBuilder, Ready,
};
pub use catalogue::Declared;
pub use declaration::Order;
pub(crate) use declaration::{Declaration, Endpoint, Settings};
pub(crate) use policy::{Decision, Progress};
pub(crate) use processor::{Prepared, Processor};
pub use retry::RetryPolicy;
pub use standalone::{Dispatcher, Disposition, Pipeline, StandaloneBuilder};
