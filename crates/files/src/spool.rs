//! Rows in a temporary file, so that memory does not grow with them.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    marker::PhantomData,
};

use ritmo_core::bounds;

#[derive(Debug)]
pub struct Spool<T> {
    file: BufWriter<File>,
    pub(crate) bytes: u64,
    /// The most that one chunk holds, unless it has a single row.
    chunk_bytes: usize,
    of: PhantomData<T>,
}

impl<T: prost::Message + Default> Spool<T> {
    pub fn new(chunk_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile()?),
            bytes: 0,
            chunk_bytes,
            of: PhantomData,
        })
    }

    /// Returns where the row is, for [`Chunks::at`].
    pub fn push(&mut self, row: &T) -> io::Result<u64> {
        let (place, bytes) = (self.bytes, row.encode_to_vec());
        self.bytes += 4 + bytes.len() as u64;
        self.file.write_all(&(bytes.len() as u32).to_le_bytes())?;
        self.file.write_all(&bytes).map(|()| place)
    }

    /// The rows in order, as many at a time as one call takes. Each call starts over, and spoils
    /// the reader from the call before.
    pub fn chunks(&mut self) -> io::Result<Chunks<T>> {
        self.file.rewind()?;
        let file = BufReader::new(self.file.get_ref().try_clone()?);
        Ok(Chunks { file, most_bytes: self.chunk_bytes, held: None })
    }
}

/// Reads a [`Spool`].
pub struct Chunks<T> {
    file: BufReader<File>,
    most_bytes: usize,
    /// The row that did not fit in the chunk before.
    held: Option<T>,
}

impl<T: prost::Message + Default> Chunks<T> {
    /// Empty after the last row.
    pub fn read(&mut self) -> io::Result<Vec<T>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(row) = self.row()? {
            // A row is a little longer than what a request makes of it.
            bytes += row.encoded_len();
            if chunk.len() == bounds::PAGE || (bytes > self.most_bytes && !chunk.is_empty()) {
                self.held = Some(row);
                break;
            }
            chunk.push(row);
        }
        Ok(chunk)
    }

    /// The row that [`Spool::push`] put at a place.
    pub fn at(&mut self, place: u64) -> io::Result<Option<T>> {
        let now = self.file.stream_position()?;
        self.file.seek_relative(place as i64 - now as i64)?;
        self.held = None;
        self.row()
    }

    /// The next row, for a reader that needs no chunks.
    pub fn row(&mut self) -> io::Result<Option<T>> {
        if self.held.is_some() || self.file.fill_buf()?.is_empty() {
            return Ok(self.held.take());
        }
        let mut length = [0; 4];
        self.file.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        self.file.read_exact(&mut bytes)?;
        Ok(Some(T::decode(&bytes[..])?))
    }
}
