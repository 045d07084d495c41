//! The `require_auth` option: which ways of logging in the server may ask for.

use super::choices::Choice;
use super::syntax::comma_separated;
use super::{AuthMethod, Error, Key};

/// A list of methods, either the only ones allowed or, if negated, the only ones refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequireAuth {
    listed: u8,
    negated: bool,
}

impl RequireAuth {
    /// An empty list means `none`, not "no requirement".
    pub(super) fn parse(list: &[u8]) -> Result<Self, Error> {
        let list = if list.is_empty() { b"none" } else { list };
        let negated = list.starts_with(b"!");
        let mut listed = 0;
        for item in comma_separated(list) {
            let name = match (item.strip_prefix(b"!"), negated) {
                (Some(name), true) => name,
                (None, false) => item,
                (Some(_), false) => return Err(Error::NegativeAmongPositive(item.into())),
                (None, true) => return Err(Error::PositiveAmongNegative(item.into())),
            };
            let method = AuthMethod::spelled(name)
                .ok_or_else(|| Error::InvalidChoice(Key::RequireAuth, name.into()))?;
            if listed & bit(method) != 0 {
                return Err(Error::RepeatedMethod(item.into()));
            }
            listed |= bit(method);
        }
        Ok(Self { listed, negated })
    }

    pub(crate) fn allows(self, method: AuthMethod) -> bool {
        self.lists(bit(method)) != self.negated
    }

    /// GSSAPI and SSPI share their follow-up message, so a list that names either applies to it.
    pub(crate) fn allows_gss_continuation(self) -> bool {
        self.lists(bit(AuthMethod::Gss) | bit(AuthMethod::Sspi)) != self.negated
    }

    fn lists(self, methods: u8) -> bool {
        self.listed & methods != 0
    }
}

fn bit(method: AuthMethod) -> u8 {
    1 << method as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(list: &str) -> Vec<&'static str> {
        let rule = RequireAuth::parse(list.as_bytes()).unwrap();
        let words = AuthMethod::WORDS.iter();
        words.filter(|w| rule.allows(w.1)).map(|w| w.0).collect()
    }

    #[test]
    fn a_list_allows_what_it_names() {
        assert_eq!(allowed("oauth,md5"), ["md5", "oauth"]);
        assert_eq!(allowed(""), ["none"]);
    }

    #[test]
    fn a_negated_list_allows_the_rest() {
        let rest = ["gss", "sspi", "scram-sha-256", "oauth"];
        assert_eq!(allowed("!password,!none,!md5"), rest);
    }

    #[test]
    fn gss_continuation_follows_either_method() {
        let continues = |list| RequireAuth::parse(list).unwrap().allows_gss_continuation();
        assert!(continues(b"sspi") && continues(b"gss") && continues(b"!md5"));
        assert!(!continues(b"!sspi") && !continues(b"!gss") && !continues(b"md5"));
    }
}
