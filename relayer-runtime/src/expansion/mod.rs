//! What the macros expand to, besides the public builder. Nothing here is for use by hand.

pub use inventory;

pub use crate::pipeline::Declared;
