//! The one place that reads users' text files, however their editor or shell encoded them.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::{Encoding, UTF_8};

use super::Failure;

/// The largest file that is read. Anything larger is a model or a data set that was named by mistake.
const MAX_BYTES: u64 = 512 << 20;

/// A file's name for messages.
pub(super) fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// The text of a file, or of standard input for `-`. It may be gzipped, and UTF-8, or UTF-16 with a byte-order mark.
pub(super) fn read_text(path: &Path) -> Result<String, Failure> {
    into_text(read_bytes(path)?).map_err(|place| {
        let help = "save it as UTF-8, or as UTF-16 with a byte-order mark";
        Failure::Input(format!("{} is not UTF-8: {place}\nhelp: {help}", name(path)))
    })
}

/// As [`into_utf8`], but a zero byte is refused too: UTF-32, and UTF-16 without its mark, pass for UTF-8 full of them.
pub(super) fn into_text(bytes: Vec<u8>) -> Result<String, String> {
    let text = into_utf8(bytes)?;
    match text.find('\0') {
        Some(offset) => Err(describe_byte(text.as_bytes(), offset)),
        None => Ok(text),
    }
}

/// The bytes as a string, or else the line and the value of the first byte that is not UTF-8.
pub(super) fn into_utf8(bytes: Vec<u8>) -> Result<String, String> {
    String::from_utf8(bytes).map_err(|error| describe_byte(error.as_bytes(), error.utf8_error().valid_up_to()))
}

fn describe_byte(bytes: &[u8], offset: usize) -> String {
    format!("line {} has the byte {:#04X}", bytes[..offset].split(|&byte| byte == b'\n').count(), bytes[offset])
}

/// Reads a prompt. A raw one is unchanged. A chat message gets LF for CRLF, and loses the whitespace at its end.
pub(super) fn read_prompt(path: &Path, raw: bool) -> Result<String, Failure> {
    let text = read_text(path)?;
    match text.trim_end() {
        _ if raw => Ok(text),
        "" => Err(Failure::Input(format!("{} holds no prompt", name(path)))),
        message => Ok(message.replace("\r\n", "\n")),
    }
}

/// As [`read_text`], but bytes that are not UTF-8 are passed on.
pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>, Failure> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    let bytes = if path != "-" {
        std::fs::File::open(path).map_err(|error| error.to_string()).and_then(read_limited)
    } else if STDIN_TAKEN.swap(true, Ordering::Relaxed) {
        Err("only one file can be `-`".into())
    } else {
        read_limited(std::io::stdin())
    };
    bytes.and_then(decode).map_err(|reason| Failure::Input(format!("cannot read {}: {reason}", name(path))))
}

fn read_limited(reader: impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_BYTES { Err(format!("it is larger than {} MiB", MAX_BYTES >> 20)) } else { Ok(bytes) }
}

fn decode(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    if bytes.starts_with(&[0x1F, 0x8B]) {
        bytes = read_limited(flate2::read::MultiGzDecoder::new(&bytes[..])).map_err(|why| format!("gzip: {why}"))?;
    }
    transcode(bytes)
}

/// Drops a byte-order mark, and turns the UTF-16 after one into UTF-8. Any other bytes are passed on.
pub(super) fn transcode(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    match Encoding::for_bom(&bytes) {
        None => Ok(bytes),
        Some((encoding, mark_len)) if encoding == UTF_8 => Ok(bytes.split_off(mark_len)),
        Some((encoding, mark_len)) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[mark_len..])
            .map(|text| text.into_owned().into_bytes())
            .ok_or_else(|| "it is damaged UTF-16".into()),
    }
}
