//! A map of the system, from its declarations alone.
