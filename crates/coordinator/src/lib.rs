//! Ritmo's gRPC services, waiters and dispatch.
