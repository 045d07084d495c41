//! The tag that ends a command, such as `INSERT 0 3`.

use std::ffi::CStr;

use crate::protocol::Oid;
use crate::protocol::backend::Message;
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::search::until_nul;
use crate::text::message::Text;
use crate::text::number::split_digits;

#[derive(Clone, Copy)]
pub(crate) struct CommandTag([u8; 64]);

#[derive(Debug, thiserror::Error)]
#[error("could not interpret result from server: {0}")]
pub(crate) struct InvalidTag(Text);

impl CommandTag {
    pub(crate) const EMPTY: Self = Self([0; _]);

    /// Keeps as much as fits of the tag in a CommandComplete.
    pub(crate) fn read(&mut self, message: &Message<'_>) -> Result<(), Malformed> {
        self.set(Reader::read_all(message.body, Reader::c_str)?.to_bytes_with_nul());
        Ok(())
    }

    /// Keeps as much as fits of `tag`, which ends in a NUL.
    pub(crate) fn set(&mut self, tag: &[u8]) {
        let [room @ .., _nul] = &mut self.0;
        let len = tag.len().min(room.len());
        room.split_at_mut(len)
            .0
            .copy_from_slice(tag.split_at(len).0);
    }

    pub(crate) fn as_c_str(&self) -> &CStr {
        until_nul(&self.0).unwrap_or_default()
    }

    /// How many rows the command touched, in digits; empty for a command that does not count.
    pub(crate) fn row_count(&self) -> Result<&CStr, InvalidTag> {
        let text = self.as_c_str().to_bytes_with_nul();
        let mut words = text.splitn(2, |&byte| byte == b' ');
        let count = match (words.next(), words.next()) {
            (Some(b"INSERT"), Some(rest)) => rest.splitn(2, |&byte| byte == b' ').nth(1),
            (
                Some(b"SELECT" | b"DELETE" | b"UPDATE" | b"FETCH" | b"MERGE" | b"MOVE" | b"COPY"),
                Some(rest),
            ) => Some(rest),
            _ => return Ok(c""),
        };
        count
            .filter(|count| matches!(split_digits(count), ([_, ..], [0])))
            .and_then(|count| CStr::from_bytes_with_nul(count).ok())
            .ok_or_else(|| InvalidTag(self.as_c_str().into()))
    }

    /// The digits of an INSERT's object id, and what follows them.
    pub(crate) fn oid_digits(&self) -> Option<(&[u8], &[u8])> {
        let rest = self.as_c_str().to_bytes().strip_prefix(b"INSERT ")?;
        Some(split_digits(rest))
    }

    pub(crate) fn oid(&self) -> Option<Oid> {
        let (digits @ [_, ..], [] | [b' ', ..]) = self.oid_digits()? else {
            return None;
        };
        let number = str::from_utf8(digits).ok()?.parse().unwrap_or(u64::MAX);
        Some(number as Oid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8]) -> Result<Vec<u8>, Malformed> {
        let bytes = [b"C", &(body.len() as u32 + 4).to_be_bytes()[..], body].concat();
        let mut tag = CommandTag::EMPTY;
        tag.read(&Message::first(&bytes).unwrap())?;
        Ok(tag.as_c_str().to_bytes().to_vec())
    }

    #[test]
    fn a_tag_ends_with_its_only_nul_and_is_cut_to_fit() {
        assert_eq!(read(b"SET\0"), Ok(b"SET".to_vec()));
        assert_eq!(read(b"SET"), Err(Malformed));
        assert_eq!(read(b"S\0T\0"), Err(Malformed));
        assert_eq!(read(&[&[b'A'; 70][..], b"\0"].concat()), Ok(vec![b'A'; 63]));
    }
}
