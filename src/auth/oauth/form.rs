//! `application/x-www-form-urlencoded`, for values that may be secrets.

use zeroize::Zeroizing;

use crate::sys::memory::OutOfMemory;

pub(crate) type Field<'a> = (&'a str, &'a [u8]);
type Encoded = Zeroizing<Vec<u8>>;

pub(crate) fn encode<'a>(
    fields: impl Iterator<Item = Field<'a>> + Clone,
) -> Result<Encoded, OutOfMemory> {
    let joined = fields.flat_map(|(name, value)| {
        [b'&']
            .into_iter()
            .chain(name.bytes())
            .chain([b'='])
            .chain(escaped(value))
    });
    collect(joined.skip(1))
}

pub(crate) fn escape(value: &[u8]) -> Result<Encoded, OutOfMemory> {
    collect(escaped(value))
}

fn escaped(value: &[u8]) -> impl Iterator<Item = u8> + Clone {
    value.iter().flat_map(|&byte| {
        let hex = const_hex::Buffer::<1>::new().const_format_upper(&[byte]);
        let &[high, low] = hex.as_byte_array();
        match byte {
            b' ' => [b'+'; 3].into_iter().take(1),
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                [byte; 3].into_iter().take(1)
            }
            _ => [b'%', high, low].into_iter().take(3),
        }
    })
}

/// Allocates once, so that no stray copy is left behind.
fn collect(bytes: impl Iterator<Item = u8> + Clone) -> Result<Encoded, OutOfMemory> {
    let mut all = Encoded::default();
    all.try_reserve_exact(bytes.clone().count())?;
    bytes.for_each(|byte| all.push(byte));
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_cannot_add_fields() {
        let fields: [Field<'_>; 2] = [("b", b"x y&c=+\xFF~"), ("d", b"")];
        let form = encode(fields.into_iter());
        assert_eq!(form.unwrap().as_slice(), b"b=x+y%26c%3D%2B%FF~&d=");
    }
}
