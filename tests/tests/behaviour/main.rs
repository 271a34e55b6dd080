//! The runtime's behaviour, against real PostgreSQL servers that the tests start themselves.

mod support;
mod transaction;
