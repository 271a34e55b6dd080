//! The cases in `fail/` go through trybuild. To accept a changed message, run with
//! `TRYBUILD=overwrite` and read the difference.
//!
//! Those in `pass/` are modules of this binary. With one `pass` case, trybuild would build all
//! dependencies a second time instead of checking them, and take the `fail` cases one by one.

mod pass;

#[test]
fn each_mistake_is_refused_with_its_message() {
    trybuild::TestCases::new().compile_fail("fail/*.rs");
}
