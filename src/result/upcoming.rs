//! A look at the rows that have arrived behind the one being stored. Most small results arrive
//! whole, and can then be given just the memory that they need.

use crate::protocol::backend::{Header, tag};

/// Looking further would find a result that is not small.
const HORIZON: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    /// The bytes that follow the row, as far as they have arrived.
    pub messages: &'a [u8],
    /// The most rows that the table will have in all.
    pub most_rows: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Forecast {
    pub rows: usize,
    /// The memory that they take.
    pub size: usize,
    /// Whether the table will get no others.
    pub is_complete: bool,
}

impl Upcoming<'_> {
    pub const UNKNOWN: Self = Self {
        messages: &[],
        most_rows: usize::MAX,
    };

    /// What follows the table's row `number`, counted from 1. `size_of` is given a body's length.
    pub(super) fn after(self, number: usize, size_of: impl Fn(usize) -> usize) -> Forecast {
        let (mut forecast, mut messages) = (Forecast::default(), self.messages);
        while number + forecast.rows < self.most_rows {
            let Some((header, rest)) = Header::split(messages) else {
                return forecast;
            };
            match (header.tag, header.short_body_len()) {
                (tag::COMMAND_COMPLETE, _) => break,
                (tag::DATA_ROW, Some(body_len)) if forecast.size < HORIZON => {
                    forecast.rows += 1;
                    forecast.size += size_of(body_len);
                    messages = rest.get(body_len..).unwrap_or_default();
                }
                _ => return forecast,
            }
        }
        forecast.is_complete = true;
        forecast
    }
}
