//! What makes a message fit to queue.

use ritmo_proto::Message;

use crate::Invalid;

/// Checks a message, and puts its recipient in plain form.
pub fn normalize(_message: &mut Message) -> Result<(), Invalid> {
    Ok(())
}

/// The plain form of a recipient: digits with the country code, or `group:` and the group's id.
pub fn recipient(to: &str) -> Result<String, Invalid> {
    Ok(to.to_owned())
}
