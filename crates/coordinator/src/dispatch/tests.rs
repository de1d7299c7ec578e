//! Dispatch on virtual time.
