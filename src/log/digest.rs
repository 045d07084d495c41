//! What the log derives from the whole of a query's text. It reads the text masked, so a
//! fingerprint gives no literal away.

use std::iter::Peekable;

use super::mask::{self, Piece};
use super::trace::Trace;
use crate::text::sql::Kind;

/// Lists that are nested deeper are not shortened.
const DEEPEST: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Digest {
    pub(crate) fingerprint: Fingerprint,
    pub(super) trace: Option<Trace>,
    /// PDO and psqlODBC send one after each query.
    pub(crate) is_deallocate: bool,
}

impl Digest {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut trace = None;
        let pieces = mask::pieces(text, false).filter(|piece| {
            if piece.kind == Kind::Comment {
                trace = trace.or_else(|| Trace::in_comment(piece.original));
            }
            !matches!(piece.kind, Kind::Comment | Kind::Blank)
        });
        let mut atoms = pieces.map(Atom::of).peekable();
        let verb = atoms.peek().copied().unwrap_or(Atom::Value);
        Self {
            fingerprint: fingerprint(verb, atoms),
            trace,
            is_deallocate: verb.is_any(&["deallocate"]),
        }
    }
}

/// A 64-bit FNV-1a hash, which is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fingerprint(pub(super) u64);

impl Fingerprint {
    pub(super) const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    pub(super) fn add(&mut self, bytes: impl IntoIterator<Item = u8>) {
        for byte in bytes.into_iter().chain([0]) {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn add_atom(&mut self, atom: Atom<'_>) {
        match atom {
            Atom::Value => self.add([]),
            Atom::Mark(mark) => self.add([mark]),
            Atom::Name(name @ [b'"', ..]) => self.add(name.iter().copied()),
            Atom::Name(word) => self.add(word.iter().map(u8::to_ascii_lowercase)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Atom<'a> {
    /// A literal or a parameter.
    Value,
    Mark(u8),
    /// A keyword or an identifier.
    Name(&'a [u8]),
}

impl<'a> Atom<'a> {
    fn of(piece: Piece<'a>) -> Self {
        match (piece.kind, piece.shown) {
            (Kind::String | Kind::Number | Kind::Parameter, _) => Self::Value,
            (Kind::Punctuation, &[mark]) => Self::Mark(mark),
            (_, name) => Self::Name(name),
        }
    }

    fn is_any(self, words: &[&str]) -> bool {
        let Self::Name(name) = self else {
            return false;
        };
        words
            .iter()
            .any(|word| name.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// Whether this stands for a value, in a statement that begins with `verb`.
    fn is_value(self, previous: Self, verb: Self) -> bool {
        let Self::Name(name) = self else {
            return self == Self::Value;
        };
        if self.is_any(&["null", "true", "false", "default"]) {
            return !previous.is_any(&["is", "not"]);
        }
        // Drivers number their statements, savepoints and cursors.
        let is_handle = previous.is_any(&["savepoint", "declare"])
            || verb.is_any(&[
                "deallocate",
                "release",
                "rollback",
                "fetch",
                "move",
                "close",
            ]);
        is_handle && name.iter().any(u8::is_ascii_digit)
    }
}

/// What a pair of brackets holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    /// The items of `IN` or `ARRAY`.
    List,
    /// The first row of `VALUES`.
    Row,
    Other,
}

/// Of a list, only the first item or row counts.
fn fingerprint<'a>(
    verb: Atom<'a>,
    mut atoms: Peekable<impl Iterator<Item = Atom<'a>>>,
) -> Fingerprint {
    use Atom::{Mark, Value};
    let mut hash = Fingerprint::EMPTY;
    let (mut groups, mut depth) = ([Group::Other; DEEPEST], 0);
    let mut previous = Mark(b';');
    while let Some(mut atom) = atoms.next() {
        let group = groups.get(depth).copied().unwrap_or(Group::Other);
        match atom {
            Mark(b'(' | b'[') => {
                depth += 1;
                if let Some(inner) = groups.get_mut(depth) {
                    *inner = match previous {
                        word if word.is_any(&["in", "array"]) => Group::List,
                        word if word.is_any(&["values"]) => Group::Row,
                        _ => Group::Other,
                    };
                }
            }
            Mark(b',') if group == Group::List => {
                skip_rest_of_group(&mut atoms);
                continue;
            }
            Mark(b')' | b']') => {
                depth = depth.saturating_sub(1);
                while group == Group::Row && atoms.next_if_eq(&Mark(b',')).is_some() {
                    atoms.next();
                    skip_rest_of_group(&mut atoms);
                    atoms.next();
                }
            }
            // A value's sign is part of it.
            Mark(b'-')
                if matches!(previous, Mark(mark) if !b")]".contains(&mark))
                    && atoms.peek() == Some(&Value) =>
            {
                continue;
            }
            // Drivers add a cast to some values of a column, and none to a NULL.
            Mark(b':') if previous == Value && group != Group::Other => {
                atoms.next_if_eq(&Mark(b':'));
                atoms.next_if(|name| matches!(name, Atom::Name(_)));
                while atoms.next_if_eq(&Mark(b'[')).is_some() {
                    skip_rest_of_group(&mut atoms);
                    atoms.next();
                }
                continue;
            }
            _ if atom.is_value(previous, verb) => atom = Value,
            _ if atom.is_any(&["select", "with", "values"]) => {
                if let Some(subquery) = groups.get_mut(depth) {
                    *subquery = Group::Other;
                }
            }
            Mark(b';') if atoms.peek().is_none() => break,
            _ => {}
        }
        hash.add_atom(atom);
        previous = atom;
    }
    hash
}

/// Stops before the bracket that closes the current group.
fn skip_rest_of_group<'a>(atoms: &mut Peekable<impl Iterator<Item = Atom<'a>>>) {
    let mut depth = 0_usize;
    let closes = |atom: &Atom<'_>| matches!(atom, Atom::Mark(b')' | b']'));
    while let Some(atom) = atoms.next_if(|atom| depth > 0 || !closes(atom)) {
        depth += usize::from(matches!(atom, Atom::Mark(b'(' | b'[')));
        depth -= usize::from(closes(&atom));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn of(text: &str) -> Fingerprint {
        Digest::of(text.as_bytes()).fingerprint
    }

    #[test]
    fn a_shape_has_one_fingerprint_and_no_other_has_it() {
        let shapes: &[&[&str]] = &[
            &[
                "SELECT 1",
                "select\n'a' /* b */;",
                "SELECT $1 -- c",
                "SELECT NULL",
            ],
            &["SELECT 1, 2"],
            &["SELECT 1::int"],
            &["SELECT 1::text"],
            &["TABLE \"t\""],
            &["TABLE \"T\""],
            &["TABLE t1"],
            &["TABLE t2"],
            &["a b"],
            &["ab"],
            &["a = 1", "a=-1.5", "a = true", "a = FALSE"],
            &["a - 1"],
            &["a 1"],
            &["a IS TRUE"],
            &["a IS FALSE"],
            &[
                "a IN (1) LIMIT 2",
                "a in (-1, NULL, (3)) LIMIT 2",
                "a IN ($1,$2) LIMIT $3",
                "a IN ('b'::uuid, 'c)'::uuid) LIMIT 2",
            ],
            &["a IN (1, 2) OFFSET 2"],
            &["a IN (b, 2) LIMIT 2"],
            &["(a, b) IN ((1, 2))", "(a, b) IN ((1, 2), (3, 4))"],
            &[
                "a IN (SELECT b, c FROM t WHERE d IN (1))",
                "a IN (SELECT b, c FROM t WHERE d IN (1, 2))",
            ],
            &["a IN (SELECT b, c FROM u WHERE d IN (1))"],
            &["a IN (VALUES (1))", "a IN (VALUES (1), (2))"],
            &["a = ANY(ARRAY[1])", "a = ANY(ARRAY[1, 2])"],
            &[
                "VALUES (1, '{}'::int2[]) RETURNING a, b",
                "VALUES (DEFAULT, NULL), (2, f(3, 4)), (5, 6) RETURNING a, b",
            ],
            &["VALUES (1, 2) RETURNING a, c"],
            &["VALUES (1, now()) RETURNING a, b"],
            &[
                "DEALLOCATE pdo_stmt_00000001",
                "DEALLOCATE pdo_stmt_0000000a",
            ],
            &["DEALLOCATE ALL"],
            &["SAVEPOINT \"s1_x1\"", "SAVEPOINT \"s2_x9\""],
            &[
                "DECLARE c1 CURSOR FOR TABLE t1",
                "DECLARE c2 CURSOR FOR TABLE t1",
            ],
            &["DECLARE c1 CURSOR FOR TABLE t2"],
            &["FETCH 10 FROM c1", "FETCH 20 FROM c2"],
            // What the mask hides does not count.
            &["PASSWORD 'it's one'", "PASSWORD 'it's another'"],
            &["PASSWORD \"one\"", "PASSWORD \"another\""],
            &[r"f('\' one \'')", r"f('\' another \'')"],
        ];
        for (index, shape) in shapes.iter().enumerate() {
            for text in *shape {
                let same = shapes.iter().position(|other| of(other[0]) == of(text));
                assert_eq!(same, Some(index), "{text}");
            }
        }
    }

    proptest! {
        #[test]
        fn blanks_and_comments_never_count(
            words in vec(select(&["(", ")", "[", "]", ",", "IN", "VALUES", "1", "-", ":", "a"][..]), 0..90),
        ) {
            prop_assert_eq!(of(&words.join(" ")), of(&words.join("\n/* ( */")));
        }
    }
}
