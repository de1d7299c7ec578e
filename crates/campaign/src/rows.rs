//! Reads a spool from async code, one chunk ahead.

use std::io;

use ritmo_files::{Chunks, Spool};
use tokio::task::{JoinHandle, spawn_blocking};

pub struct ReadAhead<T>(JoinHandle<io::Result<(Vec<T>, Chunks<T>)>>);

impl<T: prost::Message + Default + 'static> ReadAhead<T> {
    pub fn new(spool: &mut Spool<T>) -> io::Result<Self> {
        spool.chunks().map(Self::of)
    }

    fn of(mut chunks: Chunks<T>) -> Self {
        Self(spawn_blocking(move || Ok((chunks.read()?, chunks))))
    }

    /// Call it until it gives `None`, before the spool is read again, and not after.
    pub async fn next(&mut self) -> io::Result<Option<Vec<T>>> {
        let (rows, chunks) = (&mut self.0).await??;
        if rows.is_empty() {
            return Ok(None);
        }
        *self = Self::of(chunks);
        Ok(Some(rows))
    }
}
