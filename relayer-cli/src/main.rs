//! The `relayer` command.

fn main() {}
