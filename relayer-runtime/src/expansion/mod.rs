//! What the macros expand to, besides the public builder. Nothing here is for use by hand.

mod message;
mod refusals;
mod signature;

pub use inventory;
pub use message::{Key, StubCodec, probe};
pub use signature::signature;

pub use crate::pipeline::Declared;
