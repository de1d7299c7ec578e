//! The stated limits on input. Each is above what users really bring.

use std::time::Duration;

use crate::Invalid;

/// Bytes in the name of an account, provider, budget, batch or worker.
pub const NAME_BYTES: usize = 200;
/// Bytes in a job's key.
pub const KEY_BYTES: usize = 512;
/// Bytes in a token. Servers take no longer header.
pub const TOKEN_BYTES: usize = 16 * 1024;
/// Characters in a text, which is WhatsApp's own limit.
pub const TEXT_CHARS: usize = 65_536;
/// Bytes in a media URL. Signed URLs run to a few thousand.
pub const URL_BYTES: usize = 8 * 1024;
/// Bytes of provider-specific JSON in a message.
pub const EXTRA_BYTES: usize = 64 * 1024;
/// Messages in one enqueue, ids in one selection, and jobs in one page.
pub const PAGE: usize = 1_000;
/// Bytes in one gRPC message, either way. Stock clients take no more by default.
pub const GRPC_BYTES: usize = 4 * 1024 * 1024;
/// Bytes after which a page ends. It leaves room for one more job of the largest size.
pub const PAGE_BYTES: usize = GRPC_BYTES * 3 / 4;
/// Headers in one report.
pub const REPORT_HEADERS: usize = 128;
/// Bytes of an answer's body that are read from a report.
pub const REPORT_BODY: usize = 4 * 1024;
/// The cost of one request.
pub const COST: u32 = 1_000_000;
/// The scopes of one provider.
pub const SCOPES: usize = 4;
/// The highest `max_in_flight`.
pub const IN_FLIGHT: u32 = 1000;
/// Limits on one budget from any one source.
pub const LIMITS: usize = 4;
/// The wait for a permit when the caller names none.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// The longest wait for a permit.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Steps in one call of `Replays`.
pub const REPLAY_STEPS: usize = 128;
/// Bytes of an answer that is kept for a retry, with its headers and its seal.
pub const REPLAY_ANSWER_BYTES: usize = 16 * 1024;
/// A proxy that says nothing of a send for this long is taken to have died with it.
pub const REPLAY_LEASE: Duration = Duration::from_secs(3);

/// Checks a name that may be empty.
pub fn label(field: &str, name: &str) -> Result<(), Invalid> {
    if name.len() > NAME_BYTES {
        return Err(Invalid::new(field, format!("is longer than {NAME_BYTES} bytes")));
    }
    if name.chars().any(char::is_control) {
        return Err(Invalid::new(field, "holds a control character"));
    }
    Ok(())
}

/// Checks a name that must be given.
pub fn name(field: &str, name: &str) -> Result<(), Invalid> {
    if name.is_empty() {
        return Err(Invalid::new(field, "is empty"));
    }
    label(field, name)
}

/// Reads a number of seconds from 0 to `most`.
pub fn seconds(field: &str, seconds: f64, most: Duration) -> Result<Duration, Invalid> {
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|duration| *duration <= most)
        .ok_or_else(|| Invalid::new(field, format!("must be from 0 to {} seconds", most.as_secs())))
}
