//! Relayer's attribute and derives. Depend on `relayer-runtime`, which exports them.
