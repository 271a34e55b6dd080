use std::any::type_name;

use super::{Consumer, PipelineBuilder};

/// One `#[consumer]` in the static catalogue of the binary.
#[doc(hidden)]
#[derive(Debug)]
pub struct Declared(fn() -> Listed);

inventory::collect!(Declared);

pub(crate) struct Listed {
    /// The `type_name` of its handle.
    pub(crate) path: &'static str,
    pub(crate) pipeline: fn() -> PipelineBuilder,
}

impl Declared {
    /// The entry of one handle.
    pub const fn of<F: Consumer>() -> Self {
        Self(|| Listed { path: type_name::<F>(), pipeline: F::pipeline })
    }

    /// Sorted, because the linker's order is arbitrary.
    pub(crate) fn all() -> Vec<Listed> {
        let mut all: Vec<_> = inventory::iter::<Self>().map(|declared| declared.0()).collect();
        all.sort_by_key(|listed| listed.path);
        all
    }
}
