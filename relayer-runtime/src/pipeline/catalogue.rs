use super::PipelineBuilder;

/// One `#[consumer]` in the static catalogue of the binary.
#[doc(hidden)]
pub struct Declared {
    /// The handler's module path and name.
    pub path: &'static str,
    /// Its `Consumer::pipeline`.
    pub pipeline: fn() -> PipelineBuilder,
}

inventory::collect!(Declared);

impl Declared {
    /// Sorted, because the linker's order is arbitrary.
    pub(crate) fn all() -> Vec<&'static Self> {
        let mut all: Vec<_> = inventory::iter::<Self>().collect();
        all.sort_by_key(|declared| declared.path);
        all
    }
}
