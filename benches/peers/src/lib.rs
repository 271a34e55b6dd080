//! The reference job on everything but Relayer.
//!
//! Each module's `prepare` creates its tables, loads its queue and opens its connections. The clock
//! starts after that.

pub mod backbone;
pub mod broker;
pub mod floor;
mod job;
pub mod pgmq;
pub mod plain;
pub mod ruststream;

pub use job::{Order, Prepared, Progress, Setup};

/// The text of a file in the calling crate's `sql` folder.
#[macro_export]
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))
    };
}
