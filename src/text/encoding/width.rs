//! The columns that a terminal gives a Unicode character.

/// The first code point and the width of each run, from `build/widths.rs`.
static RUNS: &[(u32, u8)] = &include!(concat!(env!("OUT_DIR"), "/widths.rs"));

/// `None` for a control character, and beyond the end of Unicode.
pub(super) fn of_code_point(code: u32) -> Option<u8> {
    match code {
        0 => Some(0),
        0x01..=0x1F | 0x7F..=0x9F | 0x11_0000.. => None,
        _ => {
            let run = RUNS.partition_point(|&(first, _)| first <= code) - 1;
            RUNS.get(run).map(|&(_, columns)| columns)
        }
    }
}
