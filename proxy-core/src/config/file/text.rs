//! Bytes to text, in the encodings that editors and shells save.

use std::borrow::Cow;

use super::error::{BadFile, Cause};

/// Reads UTF-8, or UTF-16 as Windows PowerShell's `>` writes it, and drops a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, BadFile> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A YAML parser takes NUL for the end of its input, and would drop the rest in silence.
    let bad_character = if is_malformed { char::REPLACEMENT_CHARACTER } else { '\0' };
    if let Some(offset) = text.find(bad_character) {
        let line = 1 + text[..offset].matches('\n').count();
        return Err(Cause::NotText { line, encoding: encoding.name() }.into());
    }
    Ok(text)
}
