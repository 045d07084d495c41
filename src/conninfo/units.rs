//! Numbers with PostgreSQL's units, such as `100MB`, `1.5 s` and `250ms`.

use std::fmt::{self, Display};

use super::syntax::{integer, trim, trim_end};

pub(super) struct Units {
    /// Each unit's name and size, from the smallest, whose size is 1.
    sizes: &'static [(&'static str, u64)],
    /// The unit of a bare number.
    implied: &'static str,
}

pub(super) const BYTES: Units = Units {
    sizes: &[
        ("B", 1),
        ("kB", 1 << 10),
        ("MB", 1 << 20),
        ("GB", 1 << 30),
        ("TB", 1 << 40),
    ],
    implied: "B",
};

pub(super) const MICROSECONDS: Units = Units {
    sizes: &[
        ("us", 1),
        ("ms", 1000),
        ("s", 1_000_000),
        ("min", 60 * 1_000_000),
        ("h", 60 * 60 * 1_000_000),
        ("d", 24 * 60 * 60 * 1_000_000),
    ],
    implied: "ms",
};

impl Units {
    /// The quantity in the smallest unit, to which a fraction is rounded. One that would round to
    /// zero is refused, because zero often means "off".
    pub(super) fn parse(&self, text: &[u8]) -> Option<u64> {
        let text = trim(text);
        let number = trim_end(text, |byte| byte.is_ascii_alphabetic());
        let unit = match text.get(number.len()..)? {
            [] => self.implied.as_bytes(),
            unit => unit,
        };
        let &(_, size) = self
            .sizes
            .iter()
            .find(|(name, _)| name.as_bytes() == unit)?;
        if let Some(whole) = integer::<u64>(number) {
            return whole.checked_mul(size);
        }
        let exact = str::from_utf8(trim(number)).ok()?.parse::<f64>().ok()? * size as f64;
        // Half a byte is a forgotten unit.
        if size == 1 && exact.fract() != 0.0 {
            return None;
        }
        let rounded = exact.round_ties_even();
        (exact == 0.0 || (1.0..u64::MAX as f64).contains(&rounded)).then_some(rounded as u64)
    }

    /// The quantity in the largest unit that divides it.
    pub(super) fn show(&self, quantity: u128) -> Quantity {
        let mut sizes = self
            .sizes
            .iter()
            .rev()
            .map(|&(name, size)| (name, u128::from(size)));
        match sizes.find(|&(_, size)| quantity >= size && quantity.is_multiple_of(size)) {
            Some((name, size)) => Quantity(quantity / size, name),
            None => Quantity(0, ""),
        }
    }
}

/// Lists the units for an error message.
impl Display for Units {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "valid units are";
        for (name, _) in self.sizes {
            write!(out, "{separator} \"{name}\"")?;
            separator = ",";
        }
        Ok(())
    }
}

pub(super) struct Quantity(u128, &'static str);

impl Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_microseconds() {
        for (text, expected) in [
            ("0", 0),
            ("0.0s", 0),
            ("250", 250_000),
            ("010", 10_000),
            ("1.5", 1_500),
            ("100us", 100),
            ("250ms", 250_000),
            (" 0.1 s\n", 100_000),
            ("1.5min", 90_000_000),
            ("2h", 7_200_000_000),
            ("1d", 86_400_000_000),
        ] {
            assert_eq!(
                MICROSECONDS.parse(text.as_bytes()),
                Some(expected),
                "{text}"
            );
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = "30S 30sec 5m 1h30min s -1s 1e-9s 0.5us infs 1e99d 999999999999d 0x10 1kB";
        for text in texts.split(' ') {
            assert_eq!(MICROSECONDS.parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_quantity_is_shown_in_its_largest_whole_unit() {
        let shown = [0, 100, 1_000, 90_000_000].map(|time| MICROSECONDS.show(time).to_string());
        assert_eq!(shown, ["0", "100us", "1ms", "90s"]);
    }
}
