//! TLS: facts about a connection, and the passphrase of the client's key.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use zeroize::Zeroizing;

use super::boundary::{as_char_ptr, c_str};
use super::connection::{Conn, PGconn, read_client, read_link};
use crate::client::{Client, Handle};
use crate::conninfo::Key;
use crate::sys::stdio;
use crate::transport::tls::{Passphrase, TlsStream};

/// Writes the passphrase of an encrypted client key into `buf`, which holds `size` bytes, and
/// returns its length.
pub type PQsslKeyPassHook_OpenSSL_type =
    Option<unsafe extern "C-unwind" fn(buf: *mut c_char, size: c_int, conn: *mut PGconn) -> c_int>;

static KEY_PASS_HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// 1 if the connection is encrypted with TLS.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsslInUse(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_tls(conn, |_| ()) }.is_some().into()
}

/// The connection's `SSL *` if `struct_name` is "OpenSSL" and TLS is in use, or else NULL.
/// Connections share its `SSL_CTX`, which must not be changed. The portable library always
/// returns NULL, because its OpenSSL is not the application's.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsslStruct(
    conn: *mut PGconn,
    struct_name: *const c_char,
) -> *mut c_void {
    // SAFETY: `conn` is NULL or live, and `struct_name` is NULL or a C string.
    let (handle, name) = unsafe { (read_tls(conn, TlsStream::handle), c_str(struct_name)) };
    let is_openssl = name == Some(c"OpenSSL");
    handle.filter(|_| is_openssl).unwrap_or_default()
}

/// The same as PQsslStruct(conn, "OpenSSL").
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetssl(conn: *mut PGconn) -> *mut c_void {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_tls(conn, TlsStream::handle) }.unwrap_or_default()
}

/// One of the facts that PQsslAttributeNames() lists, or NULL for another name or without TLS.
/// "library" can also be asked of a NULL connection.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsslAttribute(
    conn: *mut PGconn,
    attribute_name: *const c_char,
) -> *const c_char {
    // SAFETY: `attribute_name` is NULL or a C string.
    let name = unsafe { c_str(attribute_name) }.unwrap_or_default();
    if conn.is_null() {
        return as_char_ptr((name == c"library").then_some(c"OpenSSL"));
    }
    let attribute = |tls: &TlsStream| {
        as_char_ptr(match name.to_bytes() {
            b"library" => Some(c"OpenSSL"),
            b"key_bits" => tls.key_bits(),
            b"cipher" => tls.cipher(),
            b"compression" => Some(if tls.is_compressed() { c"on" } else { c"off" }),
            b"protocol" => tls.protocol(),
            b"alpn" => Some(tls.alpn().unwrap_or_default()),
            _ => None,
        })
    };
    // SAFETY: `conn` is NULL or live.
    unsafe { read_tls(conn, attribute) }.unwrap_or_default()
}

/// The names that PQsslAttribute() knows, ending in NULL. There are none for a connection without
/// TLS.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsslAttributeNames(conn: *mut PGconn) -> *const *const c_char {
    const NAMES: &[*const c_char] = &[
        c"library".as_ptr(),
        c"key_bits".as_ptr(),
        c"cipher".as_ptr(),
        c"compression".as_ptr(),
        c"protocol".as_ptr(),
        c"alpn".as_ptr(),
        ptr::null(),
    ];
    const NO_NAMES: &[*const c_char] = &[ptr::null()];
    // SAFETY: `conn` is NULL or live.
    let has_names = conn.is_null() || unsafe { read_tls(conn, |_| ()) }.is_some();
    if has_names { NAMES } else { NO_NAMES }.as_ptr()
}

/// Does nothing: OpenSSL initialises itself.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQinitSSL(do_init: c_int) {
    _ = do_init;
}

/// Does nothing: OpenSSL initialises itself.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQinitOpenSSL(do_ssl: c_int, do_crypto: c_int) {
    _ = (do_ssl, do_crypto);
}

/// The hook that PQsetSSLKeyPassHook_OpenSSL() installed, or NULL.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQgetSSLKeyPassHook_OpenSSL() -> PQsslKeyPassHook_OpenSSL_type {
    key_pass_hook()
}

/// Installs a hook for all connections, which takes the place of the `sslpassword` option and of
/// OpenSSL's prompt. NULL removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetSSLKeyPassHook_OpenSSL(hook: PQsslKeyPassHook_OpenSSL_type) {
    let address = hook.map_or(ptr::null_mut(), |hook| hook as *mut ());
    KEY_PASS_HOOK.store(address, Ordering::Release);
}

/// A hook that answers with the `sslpassword` option, or with an empty string. Installing it keeps
/// OpenSSL from ever prompting.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdefaultSSLKeyPassHook_OpenSSL(
    buf: *mut c_char,
    size: c_int,
    conn: *mut PGconn,
) -> c_int {
    let Ok(size @ 1..) = usize::try_from(size) else {
        return 0;
    };
    if buf.is_null() {
        return 0;
    }
    let copy = |client: &Client| {
        let password = ssl_password(client, size);
        // SAFETY: `buf` holds `size` bytes, and the password was cut to fewer.
        unsafe { buf.copy_from_nonoverlapping(password.as_ptr().cast(), password.len()) };
        password.len()
    };
    // SAFETY: `conn` is NULL or live, and `len` is less than the `size` bytes that `buf` holds.
    unsafe {
        let len = read_client(conn, 0, copy);
        buf.add(len).write(0);
        len as c_int
    }
}

/// Gets the key's passphrase from the application's hook, or else from `sslpassword`.
pub(super) fn ask_for_passphrase(conn: &mut Conn<'_>) -> Passphrase {
    let Some(hook) = key_pass_hook() else {
        return match ssl_password(conn.client(), Passphrase::BUFFER_LEN) {
            [] => Passphrase::Prompt,
            password => Passphrase::given(password),
        };
    };
    let mut buffer = Zeroizing::new([0u8; Passphrase::BUFFER_LEN]);
    let size = Passphrase::BUFFER_LEN as c_int;
    // SAFETY: an installed hook stays callable, `conn` is live, and the buffer holds `size` bytes.
    let len = unsafe { hook(buffer.as_mut_ptr().cast(), size, conn.as_ptr()) };
    let answer = usize::try_from(len).ok().and_then(|len| buffer.get(..len));
    answer.map_or(Passphrase::Withheld, Passphrase::given)
}

fn key_pass_hook() -> PQsslKeyPassHook_OpenSSL_type {
    // SAFETY: the address is NULL or a hook's, and NULL is how `None` is represented.
    unsafe { mem::transmute(KEY_PASS_HOOK.load(Ordering::Acquire)) }
}

/// The `sslpassword` option, cut with a warning so that it fits in `size` bytes with a NUL.
fn ssl_password(client: &Client, size: usize) -> &[u8] {
    let password = client.connector.config().options.bytes(Key::SslPassword);
    if password.len() >= size {
        stdio::warn(b"WARNING: sslpassword truncated\n");
    }
    password.get(..size - 1).unwrap_or(password)
}

/// # Safety
/// `conn` is NULL or live.
unsafe fn read_tls<T>(conn: *const PGconn, read: impl FnOnce(&TlsStream) -> T) -> Option<T> {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_link(conn, None, |link| link.tls().map(read)) }
}
