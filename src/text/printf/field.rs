//! Writes one value, with its sign and padding.

use super::Output;
use super::directive::Flags;
use crate::sys::locale::format_double;
use crate::sys::memory::OutOfMemory;

/// The length of `u64::MAX` in octal.
const MAX_DIGITS: usize = 22;

/// How a directive lays its value out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field {
    pub(crate) flags: Flags,
    pub(crate) width: usize,
    pub(crate) precision: Option<u32>,
}

impl Field {
    #[inline]
    pub(crate) fn text(mut self, out: &mut impl Output, text: &[u8]) {
        self.flags.zero_padded = false;
        self.write(out, None, 0, text);
    }

    pub(super) fn signed(self, out: &mut impl Output, number: i64) {
        let mut room = itoa::Buffer::new();
        let digits = room.format(number.unsigned_abs()).as_bytes();
        self.integer(out, self.sign(number < 0), digits);
    }

    /// `radix` is the conversion's letter.
    pub(crate) fn unsigned(self, out: &mut impl Output, number: u64, radix: u8) {
        let (mut decimal, mut other) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let digits = match radix {
            b'u' => decimal.format(number).as_bytes(),
            b'o' => digits(number, b"01234567", &mut other),
            b'x' => digits(number, b"0123456789abcdef", &mut other),
            _ => digits(number, b"0123456789ABCDEF", &mut other),
        };
        self.integer(out, None, digits);
    }

    /// `style` is the conversion's letter.
    pub(crate) fn double(
        self,
        out: &mut impl Output,
        number: f64,
        style: u8,
    ) -> Result<(), OutOfMemory> {
        let sign = self.sign(number.is_sign_negative());
        if number.is_nan() {
            self.write(out, None, 0, b"NaN");
        } else if number.is_infinite() {
            self.write(out, sign, 0, b"Infinity");
        } else {
            let precision = self.precision.map(|precision| precision as usize);
            let digits = format_double(number.abs(), style, precision)?;
            self.write(out, sign, 0, &digits);
        }
        Ok(())
    }

    #[inline]
    fn integer(self, out: &mut impl Output, sign: Option<u8>, digits: &[u8]) {
        let (zeros, digits) = match (self.precision, digits) {
            (None, _) => (0, digits),
            (Some(0), b"0") => (0, [].as_slice()),
            (Some(precision), _) => ((precision as usize).saturating_sub(digits.len()), digits),
        };
        self.write(out, sign, zeros, digits);
    }

    fn sign(self, is_negative: bool) -> Option<u8> {
        if is_negative {
            Some(b'-')
        } else {
            self.flags.always_signed.then_some(b'+')
        }
    }

    // Inlined, most of these tests fold away: a fifth faster in `calls/printfPQExpBuffer`.
    #[inline(always)]
    fn write(self, out: &mut impl Output, sign: Option<u8>, mut zeros: usize, body: &[u8]) {
        let len = usize::from(sign.is_some()) + zeros + body.len();
        if self.width > len && !self.flags.left_aligned {
            if self.flags.zero_padded {
                zeros += self.width - len;
            } else {
                out.append_repeated(b' ', self.width - len);
            }
        }
        if let Some(sign) = sign {
            out.append(&[sign]);
        }
        if zeros > 0 {
            out.append_repeated(b'0', zeros);
        }
        out.append(body);
        if self.width > len && self.flags.left_aligned {
            out.append_repeated(b' ', self.width - len);
        }
    }
}

/// Writes `number` at the end of `room`, in the base of `alphabet`'s length.
#[expect(
    clippy::indexing_slicing,
    reason = "`room` fits any number, and a digit is below `BASE`"
)]
fn digits<'a, const BASE: usize>(
    mut number: u64,
    alphabet: &[u8; BASE],
    room: &'a mut [u8; MAX_DIGITS],
) -> &'a [u8] {
    let mut start = room.len();
    loop {
        start -= 1;
        room[start] = alphabet[number as usize % BASE];
        number /= BASE as u64;
        if number == 0 {
            return &room[start..];
        }
    }
}
