//! The operators' dashboard.
