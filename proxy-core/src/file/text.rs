//! Bytes to text, in the encodings that editors and shells save.

use std::borrow::Cow;

use super::BadFile;

/// Reads UTF-8, or UTF-16 as Windows PowerShell's `>` writes it, and drops a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, BadFile> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) if !text.contains('\0') => Ok(text.into()),
            // A YAML parser takes NUL for the end, and would drop the rest in silence.
            Ok(text) => Err(not_utf8(&rest[..text.find('\0').unwrap_or_default()])),
            Err(error) => Err(not_utf8(&rest[..error.valid_up_to()])),
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'_, str>, BadFile> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    let whole = text.ok().filter(|text| odd.is_empty() && !text.contains('\0'));
    whole.map(Cow::Owned).ok_or_else(|| BadFile("its UTF-16 is broken: save it as UTF-8".into()))
}

fn not_utf8(before: &[u8]) -> BadFile {
    let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    BadFile(format!("line {line} is not UTF-8 text: save the file as UTF-8"))
}
