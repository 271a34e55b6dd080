//! What operators see and mend.
