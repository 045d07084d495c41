//! Connection strings. What parses must mean the same when it is written out again, as keywords
//! or as a URI, and what passes the checks must be consistent.

use std::ffi::CStr;

use super::input::{backslashed, c_string, text};
use crate::conninfo::{Config, Key, Options, SslMode, SslNegotiation};

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"postgresql://", b"postgres://", b"=", b" ", b"'", b"\\", b"&", b"?", b"/", b"@", b":", b",",
    b"[::1]", b"[", b"]", b"%", b"%41", b"%00", b"5432", b"-1", b"ssl=true", b"requiressl=1",
    b" host=", b" hostaddr=", b" port=", b" dbname=", b" connect_timeout=", b" keepalives=",
    b" sslmode=", b"require", b"verify-full", b"disable", b" sslnegotiation=direct",
    b" sslrootcert=system", b" require_auth=", b"!", b"md5", b"none", b"scram-sha-256",
    b" ssl_min_protocol_version=", b" ssl_max_protocol_version=", b"TLSv1.2", b"TLSv1.3",
    b" min_protocol_version=", b" max_protocol_version=", b"3.0", b"3.2", b"latest",
    b"password=", b"jdbc:", b"postgresql+driver://", b" oxipq_send_buffer=", b"kB", b"-----BEGIN",
    b" scram_client_key=", b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
];

pub fn run(data: &[u8]) {
    match Options::parse(c_string(text(data, WORDS)).as_bytes()) {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(options) => {
            let keywords = as_keywords(&options);
            for rewritten in [&keywords, &as_uri(&options)] {
                let again = Options::parse(rewritten).unwrap();
                assert_eq!(settings(&again), settings(&options));
            }
            // With these set, the checks read no account database, password file or locale.
            let complete = [&keywords[..], b"user=u password=p client_encoding=UTF8"];
            // A password makes a host with an `@` in it an error.
            if let Ok(options) = Options::parse(&complete.concat()) {
                check(options);
            }
        }
    }
}

pub(super) fn settings(options: &Options) -> Vec<(&'static CStr, &CStr)> {
    let setting = |key: Key| Some((key.declaration().keyword, options.get(key)?));
    Key::all().filter_map(setting).collect()
}

fn as_keywords(options: &Options) -> Vec<u8> {
    let pair = |(keyword, value): (&CStr, &CStr)| {
        let value = backslashed(value.to_bytes(), b"\\'");
        [keyword.to_bytes(), b"='", &value, b"' "].concat()
    };
    settings(options).into_iter().flat_map(pair).collect()
}

fn as_uri(options: &Options) -> Vec<u8> {
    let mut uri = b"postgresql://?".to_vec();
    for (keyword, value) in settings(options) {
        uri.extend(keyword.to_bytes());
        uri.push(b'=');
        for &byte in value.to_bytes() {
            uri.push(b'%');
            uri.extend(const_hex::encode([byte]).bytes());
        }
        uri.push(b'&');
    }
    uri
}

fn check(options: Options) {
    let config = match Config::new(Ok(options)) {
        Ok(config) => config,
        Err(rejected) => return assert!(!rejected.error.to_string().is_empty()),
    };
    assert!(!config.hosts.is_empty());
    for host in &config.hosts {
        assert!(!host.name().is_empty() && !host.name().to_bytes().contains(&b','));
        assert_ne!(host.port().ok(), Some(0));
    }
    assert!(config.min_protocol <= config.max_protocol);
    assert!(
        config.ssl_negotiation != SslNegotiation::Direct || config.ssl_mode >= SslMode::Require
    );
    assert!(!config.options.trusts_system_roots() || config.ssl_mode == SslMode::VerifyFull);
    assert!(!matches!(config.connect_timeout(), Ok(Some(limit)) if limit.is_zero()));
}
