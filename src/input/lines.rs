//! The line of each string of a document. serde tells of none, so each parser has its own way.

use std::{cell::Cell, io::Read};

thread_local! {
    /// The line that the JSON parser has come to, or 0 while none runs on this thread.
    static JSON_LINE: Cell<usize> = const { Cell::new(0) };
}

/// Feeds `serde_json`, which takes one byte at a time and none beyond the end of a string.
pub struct CountingReader<'a>(&'a [u8]);

impl<'a> CountingReader<'a> {
    pub fn new(text: &'a str) -> Self {
        JSON_LINE.set(1);
        Self(text.as_bytes())
    }
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let Some((first, (&byte, rest))) = buffer.first_mut().zip(self.0.split_first()) else {
            return Ok(0);
        };
        *first = byte;
        self.0 = rest;
        if byte == b'\n' {
            JSON_LINE.set(JSON_LINE.get() + 1);
        }
        Ok(1)
    }
}

impl Drop for CountingReader<'_> {
    fn drop(&mut self) {
        JSON_LINE.set(0);
    }
}

/// None unless JSON is being parsed.
pub fn in_json() -> Option<usize> {
    Some(JSON_LINE.get()).filter(|&line| line > 0)
}
