//! A consumer's declaration, and the way of one delivery through it.

mod builder;
mod catalogue;
mod declaration;
mod retry;

pub use builder::{
    AfterBoundary, AwaitsBoundary, Boundary, Consumer, NeedsBoundary, NeedsHandler, PipelineBuilder, Ready,
};
pub use catalogue::Declared;
pub use declaration::Order;
pub(crate) use declaration::{Declaration, Endpoint, Settings};
pub use retry::RetryPolicy;

/// A pipeline.
pub struct Pipeline;
