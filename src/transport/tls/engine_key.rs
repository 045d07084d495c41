//! A private key in an OpenSSL engine, which `sslkey` names as `engine:key`.

use std::ffi::CStr;

use super::error::{HandshakeError, Origin};
use super::private_key::{Passphrase, without_pin};
use super::raw::{Engine, Session};
use crate::text::message::Text;

pub(super) fn find_engine(name: &CStr) -> Result<Engine, HandshakeError> {
    Engine::find(name).map_err(|reason| HandshakeError::Engine("load", name.into(), reason))
}

pub(super) fn use_key(
    session: &mut Session,
    mut engine: Engine,
    name: &CStr,
    key: &CStr,
    pin: Option<&CStr>,
) -> Result<(), HandshakeError> {
    let key_error = |action| {
        move |reason| HandshakeError::EngineKey {
            action,
            key: without_pin(key.to_bytes()).into(),
            engine: name.into(),
            reason,
        }
    };
    engine
        .start()
        .map_err(|reason| HandshakeError::Engine("initialize", name.into(), reason))?;
    let pin = pin.map(|pin| Passphrase::given(pin.to_bytes()));
    let key = engine.key(key, pin.as_ref()).map_err(key_error("read"))?;
    session
        .use_engine_key(engine, &key)
        .map_err(key_error("load"))?;
    let mismatch = |reason| HandshakeError::WrongKey(Origin::File(Text::default()), reason);
    session.check_key().map_err(mismatch)
}
