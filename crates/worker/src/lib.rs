//! Ritmo's paced HTTP send, job loop and proxy.
