//! Numbers in the server's text.

/// Splits off the digits that `text` starts with.
pub(crate) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// The integer that `text` starts with, as C reads it, and what follows it.
pub(crate) fn leading_int(text: &[u8]) -> Option<(i32, &[u8])> {
    let text = text.trim_ascii_start();
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+"));
    let (_, rest) = split_digits(unsigned.unwrap_or(text));
    let number = str::from_utf8(text.strip_suffix(rest)?)
        .ok()?
        .parse()
        .ok()?;
    Some((number, rest))
}
