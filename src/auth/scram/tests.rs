use proptest::prelude::*;

use base64::Engine;

use super::*;
use crate::auth::{self, ClientCertificate, TlsChannel};
use crate::conninfo::Config;
use crate::text::base64::BASE64;

struct KnownHash;

impl TlsChannel for KnownHash {
    fn end_point(&self) -> Result<Vec<u8>, auth::Error> {
        Ok(b"hash".to_vec())
    }

    fn client_certificate(&self) -> ClientCertificate {
        ClientCertificate::NotRequested
    }
}

fn login<'a>(config: &'a Config, channel: Channel<'a>) -> Login<'a> {
    Login {
        host: c"",
        config,
        password: c"pencil",
        channel,
        deadline: None,
    }
}

fn after_nonce(binding: Binding) -> Scram {
    let stage = ScramStage::NonceSent("abc".into());
    Scram { binding, stage }
}

#[test]
fn keys_match_the_example_of_rfc_7677() {
    let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let transcript = format!(
        "n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r={nonce}"
    );
    let salted = SaltedPassword::derive(b"pencil", &salt, 4096, true, None).unwrap();
    let signature = salted.server_key().sign(&[transcript.as_bytes()]);
    let published = server_signature(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert!(signature == published.unwrap());
}

#[test]
fn the_channel_is_bound_only_once_the_server_has_proved_itself() {
    let config = Config::default();
    let login = login(&config, Channel::Tls(&KnownHash));
    let mut scram = after_nonce(Binding::EndPoint);
    let first = "r=abcdef,s=c2FsdA==,i=1";
    let proof = scram.answer(first.as_bytes(), &login).unwrap().unwrap();
    let binding = BASE64.encode("p=tls-server-end-point,,hash");
    let unproved = format!("c={binding},r=abcdef");
    assert!(proof.starts_with(unproved.as_bytes()));
    assert!(!scram.is_channel_bound());

    let salted = SaltedPassword::derive(b"pencil", b"salt", 1, true, None).unwrap();
    let transcript = format!("n=,r=abc,{first},{unproved}");
    let signature = salted.server_key().sign(&[transcript.as_bytes()]);
    let last = format!("v={}", BASE64.encode(signature.as_bytes()));
    assert!(scram.answer(last.as_bytes(), &login).unwrap().is_none());
    assert!(scram.is_channel_bound());
}

proptest! {
    #[test]
    fn no_made_up_signature_convinces(signature in prop::collection::vec(any::<u8>(), 0..70)) {
        let config = Config::default();
        let login = login(&config, Channel::Clear);
        let mut scram = after_nonce(Binding::Unsupported);
        scram.answer(b"r=abcdef,s=c2FsdA==,i=1", &login).unwrap();
        let last = format!("v={}", BASE64.encode(signature));
        prop_assert!(scram.answer(last.as_bytes(), &login).is_err());
    }
}
