//! Text as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.
//!
//! The command line and the playground both read files through this, so that they agree. Its interface may change in
//! any release.

/// A file's text as UTF-8. Bytes that are in no known encoding are passed on.
pub fn transcode(bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    // Without a mark, UTF-16 shows as a zero beside an ASCII character. One zero in good UTF-8 may just be a zero.
    let is_wide = || {
        bytes.len().is_multiple_of(2)
            && (bytes[2..].iter().take(2).any(|&byte| byte == 0) || str::from_utf8(&bytes).is_err())
    };
    match &bytes[..] {
        [0xEF, 0xBB, 0xBF, rest @ ..] => Ok(rest.to_vec()),
        [0xFF, 0xFE, 0, 0, rest @ ..] => utf32(rest, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, rest @ ..] => utf32(rest, u32::from_be_bytes),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        all @ [1..=127, 0, ..] if is_wide() => utf16(all, u16::from_le_bytes),
        all @ [0, 1..=127, ..] if is_wide() => utf16(all, u16::from_be_bytes),
        _ => Ok(bytes),
    }
}

/// Transcoded bytes as a string, or else the line on which they are not text.
pub fn into_text(bytes: Vec<u8>) -> Result<String, String> {
    String::from_utf8(bytes).map_err(|error| {
        let (good, bad) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let line = good.iter().filter(|&&byte| byte == b'\n').count() + 1;
        format!("line {line} has the byte {:#04X}", bad[0])
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Vec<u8>, String> {
    let (units, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).map(String::into_bytes).ok_or_else(|| "it is damaged UTF-16".into())
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<Vec<u8>, String> {
    let (units, rest) = bytes.as_chunks();
    let text: Option<String> = units.iter().copied().map(unit).map(char::from_u32).collect();
    text.filter(|_| rest.is_empty()).map(String::into_bytes).ok_or_else(|| "it is damaged UTF-32".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        transcode(bytes.into()).and_then(into_text)
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        for bytes in [
            &b"a\xc3\xa9\n"[..],
            b"\xef\xbb\xbfa\xc3\xa9\n",
            b"\xff\xfea\0\xe9\0\n\0",
            b"\xfe\xff\0a\0\xe9\0\n",
            b"a\0\xe9\0\n\0",
            b"\0a\0\xe9\0\n",
            b"\xff\xfe\0\0a\0\0\0\xe9\0\0\0\n\0\0\0",
            b"\0\0\xfe\xff\0\0\0a\0\0\0\xe9\0\0\0\n",
        ] {
            assert_eq!(read(bytes).as_deref(), Ok("aé\n"));
        }
        assert_eq!(read(b"a\0bc").as_deref(), Ok("a\0bc"));
    }

    #[test]
    fn what_is_not_text_is_told_why() {
        assert_eq!(read(b"a\n\xe9").unwrap_err(), "line 2 has the byte 0xE9");
        assert_eq!(read(b"\xff\xfea\0\n").unwrap_err(), "it is damaged UTF-16");
        assert_eq!(read(b"\xff\xfe\0\0\0\xd8\0\0").unwrap_err(), "it is damaged UTF-32");
    }
}
