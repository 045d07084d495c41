//! SCRAM, against a server that knows the password but whose messages are tampered with, repeated
//! and reordered. An untouched exchange must succeed; a changed one only if its signature holds.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::input::{Input, c_string, text};
use crate::auth::{self, Authenticator, Channel, Login, Request, TlsChannel, scram};
use crate::conninfo::{Config, Options};
use crate::transport::tls::ClientCertificate;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
const ITERATIONS: u32 = 2;
/// A server may ask for any number, and the client will take as long as that needs.
const MOST_ITERATIONS: i64 = 50;
const CERTIFICATE_HASH: &[u8] = b"hash";
const ORDER: [Request; 4] = [
    Request::Sasl,
    Request::SaslContinue,
    Request::SaslFinal,
    Request::Ok,
];

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b",", b"=", b"r=", b",s=", b",i=", b"v=", b"e=", b",x=1", b"AAAA", b"0", b"-", b"\0",
    b"SCRAM-SHA-256\0", b"SCRAM-SHA-256-PLUS\0", b"OAUTHBEARER\0",
    "\u{AD}".as_bytes(), "\u{A0}".as_bytes(), "\u{627}".as_bytes(), "\u{FDFA}".as_bytes(),
    "e\u{301}".as_bytes(),
];

struct Tls;

impl TlsChannel for Tls {
    fn end_point(&self) -> Result<Vec<u8>, auth::Error> {
        Ok(CERTIFICATE_HASH.to_vec())
    }

    fn client_certificate(&self) -> ClientCertificate {
        ClientCertificate::NotRequested
    }
}

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let (is_tls, binding) = input.pick(&[
        (false, "prefer"),
        (true, "prefer"),
        (true, "disable"),
        (true, "require"),
    ]);
    let options = format!("user=u password=p require_auth=scram-sha-256 channel_binding={binding}");
    let config = Config::new(Options::parse(options.as_bytes())).unwrap();
    let password = c_string([text(input.bytes(12), WORDS), b"p".to_vec()].concat());
    let login = Login {
        config: &config,
        host: c"",
        password: &password,
        channel: if is_tls {
            Channel::Tls(&Tls)
        } else {
            Channel::Clear
        },
        deadline: None,
    };
    let mut server = Server::new(password.as_bytes(), is_tls);
    let mut client = Authenticator::default();
    let mut is_honest = true;

    for mut request in ORDER.into_iter().chain([Request::Ok; 2]) {
        if input.one_in(16) {
            let others = [Request::Cleartext, Request::Md5, Request::Unknown(99)];
            request = input.pick(&[&ORDER[..], &others].concat());
            is_honest = false;
        }
        let mut message = server.message();
        while input.one_in(4) {
            let start = input.below(message.len() + 1);
            let end = start + input.below(message.len() - start + 1);
            message.splice(start..end, text(input.bytes(8), WORDS));
            is_honest = false;
        }
        if is_costly(&message) {
            return;
        }
        match client.answer(request, &message, &login) {
            Err(error) => return assert!(!is_honest && !error.to_string().is_empty()),
            Ok(_) if request == Request::Ok => {
                assert!(server.has_proved_itself, "let in by a stranger");
                return assert!(server.is_bound || binding != "require");
            }
            Ok(reply) => {
                assert!(ORDER.contains(&request), "a weaker method was answered");
                server.record(message, reply.as_deref().map(Vec::as_slice));
            }
        }
    }
}

fn is_costly(message: &[u8]) -> bool {
    let count = |field: &[u8]| {
        str::from_utf8(field.strip_prefix(b"i=")?)
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    let mut counts = message.split(|&byte| byte == b',').filter_map(count);
    counts.any(|count: i64| count > MOST_ITERATIONS)
}

/// Works from the stored verifier alone, as PostgreSQL does.
#[derive(Default)]
struct Server {
    is_tls: bool,
    salt: String,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
    /// The messages that the signatures cover, as the client saw them.
    transcript: Vec<Vec<u8>>,
    proof: Vec<u8>,
    is_bound: bool,
    has_proved_itself: bool,
}

impl Server {
    fn new(password: &[u8], is_tls: bool) -> Self {
        let verifier = String::from_utf8(scram::verifier(password, ITERATIONS).unwrap()).unwrap();
        let parts: Vec<&str> = verifier.split(['$', ':']).collect();
        Self {
            is_tls,
            salt: parts[2].to_owned(),
            stored_key: BASE64.decode(parts[3]).unwrap(),
            server_key: BASE64.decode(parts[4]).unwrap(),
            ..Self::default()
        }
    }

    fn message(&self) -> Vec<u8> {
        match &self.transcript[..] {
            [] if self.is_tls => b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0".to_vec(),
            [] => b"SCRAM-SHA-256\0\0".to_vec(),
            [first] => {
                let rest = format!("server,s={},i={ITERATIONS}", self.salt);
                [first.strip_prefix(b"n=,").unwrap(), rest.as_bytes()].concat()
            }
            _ => format!("v={}", BASE64.encode(self.sign(&self.server_key))).into(),
        }
    }

    /// Takes note of a `message` that the client accepted.
    fn record(&mut self, message: Vec<u8>, reply: Option<&[u8]>) {
        match (self.transcript.len(), reply) {
            (0, Some(reply)) => {
                let start = memchr::memmem::rfind(reply, b"n=,r=").unwrap();
                self.transcript.push(reply[start..].to_vec());
            }
            (1, Some(reply)) => {
                let end = memchr::memmem::rfind(reply, b",p=").unwrap();
                let binding =
                    BASE64.encode([b"p=tls-server-end-point,,", CERTIFICATE_HASH].concat());
                self.is_bound = reply.starts_with(format!("c={binding},").as_bytes());
                self.proof = BASE64.decode(&reply[end + 3..]).unwrap();
                self.transcript.extend([message, reply[..end].to_vec()]);
            }
            (stage, reply) => {
                assert_eq!((stage, reply), (3, None));
                let first_field = message.split(|&byte| byte == b',').next().unwrap();
                let signature = BASE64.decode(first_field.strip_prefix(b"v=").unwrap());
                assert_eq!(signature.unwrap(), self.sign(&self.server_key));
                let mask = self.sign(&self.stored_key);
                let client_key: Vec<u8> = self.proof.iter().zip(mask).map(|(a, b)| a ^ b).collect();
                assert_eq!(Sha256::digest(client_key)[..], self.stored_key);
                self.has_proved_itself = true;
            }
        }
    }

    fn sign(&self, key: &[u8]) -> Vec<u8> {
        let mut mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
        mac.update(&self.transcript.join(&b','));
        mac.finalize().into_bytes().to_vec()
    }
}
