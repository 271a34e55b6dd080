//! What the macros expand to, besides the public builder. Nothing here is for use by hand.

mod message;

pub use inventory;
pub use message::{Key, StubCodec};

pub use crate::pipeline::Declared;
