//! The one reader of files that hold a token, an API key or a part of a TLS identity.

use std::{fs::File, io::Read, path::Path};

/// The text of a file of at most `most` bytes. The problem leaves out the path, in case the secret
/// itself was put in its place.
pub fn read_secret_file(path: &Path, most: u64) -> Result<String, String> {
    let mut bytes = Vec::with_capacity(256);
    match File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > most => Err(format!("is over {most} bytes")),
        Ok(_) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into()),
        Err(error) => Err(format!("names a file that cannot be read: {error}")),
    }
}
