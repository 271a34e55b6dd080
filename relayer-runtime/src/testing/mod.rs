//! The test kit.

mod database;

pub use database::TestDatabase;
