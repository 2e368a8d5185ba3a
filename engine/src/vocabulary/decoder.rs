//! Turns the bytes of tokens into text as they stream, although a token may end inside a character.

/// Turns a stream of bytes into whole characters, holding back a character until its last byte has come.
///
/// However the bytes are cut, the pieces join to what [`String::from_utf8_lossy`] gives for all of them.
///
/// ```
/// let mut decoder = railmask_engine::TextDecoder::new();
/// assert_eq!(decoder.push(b"caf\xC3"), "caf");
/// assert_eq!(decoder.push(b"\xA9!"), "é!");
/// assert_eq!(decoder.finish(), "");
/// ```
#[derive(Clone, Debug, Default)]
pub struct TextDecoder {
    held: Vec<u8>,
}

impl TextDecoder {
    /// A decoder that holds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The characters that `bytes` complete. Bytes that can be part of no character become U+FFFD.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let last = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let ready = self.held.len() - if unfinished { last.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.held[..ready]).into_owned();
        self.held.drain(..ready);
        text
    }

    /// Ends the stream: U+FFFD if a character was left unfinished, else nothing. The decoder can then be used again.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned()
    }
}
