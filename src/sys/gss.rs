//! The initiator's half of GSSAPI (RFC 2743, in the C binding of RFC 2744).

use std::ffi::{c_int, c_void};
use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::slice;

use super::cancellation;
use super::dynamic::{LoadError, dynamic_library};
use super::memory::TryGrow;

pub(crate) const DELEGATION: u32 = 1;
pub(crate) const MUTUAL_AUTHENTICATION: u32 = 2;
pub(crate) const REPLAY_DETECTION: u32 = 4;
pub(crate) const SEQUENCING: u32 = 8;
pub(crate) const CONFIDENTIALITY: u32 = 16;
pub(crate) const INTEGRITY: u32 = 32;

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const MAJOR_STATUS: c_int = 1;
const MINOR_STATUS: c_int = 2;
const TO_INITIATE: c_int = 1;

/// 1.2.840.113554.1.2.2
const KERBEROS: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
/// 1.2.840.113554.1.2.1.4, for names of the form `service@host`.
const HOST_BASED_SERVICE: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

type Handle = *mut c_void;

#[repr(C)]
struct Oid {
    length: u32,
    encoding: *const u8,
}

impl Oid {
    const fn new(encoding: &'static [u8]) -> Self {
        Self {
            length: encoding.len() as u32,
            encoding: encoding.as_ptr(),
        }
    }
}

#[repr(C)]
struct OidSet {
    count: usize,
    members: *const Oid,
}

/// `gss_buffer_desc`.
#[repr(C)]
#[derive(Debug)]
struct BufferDesc {
    length: usize,
    start: *const u8,
}

impl From<&[u8]> for BufferDesc {
    fn from(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            start: bytes.as_ptr(),
        }
    }
}

dynamic_library! {
    struct Functions from [c"libgssapi_krb5.so.2"];
    fn gss_acquire_cred(
        minor: *mut u32, owner: Handle, lifetime: u32, mechanisms: *const OidSet, usage: c_int,
        credentials: *mut Handle, granted_mechanisms: *mut Handle, granted_lifetime: *mut u32,
    ) -> u32;
    fn gss_release_cred(minor: *mut u32, credentials: *mut Handle) -> u32;
    fn gss_import_name(
        minor: *mut u32, text: *const BufferDesc, form: *const Oid, name: *mut Handle,
    ) -> u32;
    fn gss_release_name(minor: *mut u32, name: *mut Handle) -> u32;
    fn gss_init_sec_context(
        minor: *mut u32, credentials: Handle, context: *mut Handle, target: Handle,
        mechanism: *const Oid, flags: u32, lifetime: u32, bindings: Handle, input: *const BufferDesc,
        granted_mechanism: *mut Handle, output: *mut BufferDesc, granted_flags: *mut u32,
        granted_lifetime: *mut u32,
    ) -> u32;
    fn gss_delete_sec_context(minor: *mut u32, context: *mut Handle, output: *mut BufferDesc) -> u32;
    fn gss_wrap_size_limit(
        minor: *mut u32, context: Handle, encrypt: c_int, quality: u32, output_len: u32,
        input_len: *mut u32,
    ) -> u32;
    fn gss_wrap(
        minor: *mut u32, context: Handle, encrypt: c_int, quality: u32, input: *const BufferDesc,
        encrypted: *mut c_int, output: *mut BufferDesc,
    ) -> u32;
    fn gss_unwrap(
        minor: *mut u32, context: Handle, input: *const BufferDesc, output: *mut BufferDesc,
        encrypted: *mut c_int, quality: *mut u32,
    ) -> u32;
    fn gss_display_status(
        minor: *mut u32, status: u32, kind: c_int, mechanism: *const Oid, position: *mut u32,
        text: *mut BufferDesc,
    ) -> u32;
    fn gss_release_buffer(minor: *mut u32, buffer: *mut BufferDesc) -> u32;
}

/// The library's error message: the major status, a colon, and the minor status.
#[derive(Debug)]
pub(crate) struct Failure(pub Vec<u8>);

/// The loaded library.
#[derive(Clone, Copy)]
pub(crate) struct Gssapi(&'static Functions);

impl Gssapi {
    pub(crate) fn load() -> Result<Self, LoadError> {
        Functions::get().map(Self)
    }

    /// Checks only Kerberos, which is the mechanism that a context uses. Each other mechanism
    /// would read the configuration and look for the credential cache again.
    pub(crate) fn credentials(self) -> Option<Credentials> {
        let mechanisms = OidSet {
            count: 1,
            members: &KERBEROS,
        };
        let mut credentials = Credentials {
            library: self,
            handle: ptr::null_mut(),
        };
        // SAFETY: each pointer is to a local, or is NULL where RFC 2744 allows that.
        let major = cancellation::postponed(|| unsafe {
            (self.0.gss_acquire_cred)(
                &mut 0,
                ptr::null_mut(),
                0,
                &mechanisms,
                TO_INITIATE,
                &mut credentials.handle,
                ptr::null_mut(),
                ptr::null_mut(),
            )
        });
        (major == COMPLETE).then_some(credentials)
    }

    /// A context to be established with `service@host`, from the user's default credentials.
    pub(crate) fn context(self, target: &[u8], flags: u32) -> Result<Context, Failure> {
        let mut context = Context {
            library: self,
            handle: ptr::null_mut(),
            target: ptr::null_mut(),
            flags,
            is_established: false,
        };
        // SAFETY: the name is copied, and its handle goes to the context, which releases it.
        self.call(|minor| unsafe {
            let name = &mut context.target;
            (self.0.gss_import_name)(minor, &target.into(), &HOST_BASED_SERVICE, name)
        })?;
        Ok(context)
    }

    /// Even a supplementary status is a failure: it marks a token as replayed or out of order.
    fn call(self, function: impl FnOnce(&mut u32) -> u32) -> Result<(), Failure> {
        let mut minor = 0;
        match function(&mut minor) {
            COMPLETE => Ok(()),
            major => Err(self.failure(major, minor)),
        }
    }

    /// If memory runs out, the message is cut short.
    fn failure(self, major: u32, minor: u32) -> Failure {
        let mut message = Vec::new();
        self.describe(major, MAJOR_STATUS, &mut message);
        let _ = message.try_push(b':');
        self.describe(minor, MINOR_STATUS, &mut message);
        Failure(message)
    }

    /// Appends each phrase of a status, after a space.
    fn describe(self, status: u32, kind: c_int, message: &mut Vec<u8>) {
        let mut position = 0;
        loop {
            let mut phrase = self.buffer();
            // SAFETY: each pointer is to a local or an allowed NULL.
            let major = unsafe {
                let text = &mut phrase.desc;
                (self.0.gss_display_status)(&mut 0, status, kind, ptr::null(), &mut position, text)
            };
            if major != COMPLETE {
                return;
            }
            let added = message
                .try_push(b' ')
                .and_then(|()| message.try_extend(&phrase));
            if added.is_err() || position == 0 {
                return;
            }
        }
    }

    fn buffer(self) -> Buffer {
        let (length, start) = (0, ptr::null());
        Buffer {
            library: self,
            desc: BufferDesc { length, start },
        }
    }
}

/// The default credentials of the thread that acquired them.
pub(crate) struct Credentials {
    library: Gssapi,
    handle: Handle,
}

// SAFETY: GSSAPI lets any thread use credentials.
unsafe impl Send for Credentials {}

impl Drop for Credentials {
    fn drop(&mut self) {
        // SAFETY: the handle is live or NULL, which the library ignores.
        cancellation::postponed(|| unsafe {
            (self.library.0.gss_release_cred)(&mut 0, &mut self.handle)
        });
    }
}

/// Bytes that the library allocated.
pub(crate) struct Buffer {
    library: Gssapi,
    desc: BufferDesc,
}

// SAFETY: the bytes have one owner, and any thread may release them.
unsafe impl Send for Buffer {}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match NonNull::new(self.desc.start.cast_mut()) {
            // SAFETY: the library filled this many bytes, and they are ours until released.
            Some(start) => unsafe { slice::from_raw_parts(start.as_ptr(), self.desc.length) },
            None => &[],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the descriptor is empty or came from the library.
        unsafe { (self.library.0.gss_release_buffer)(&mut 0, &mut self.desc) };
    }
}

/// A security context with one server.
pub(crate) struct Context {
    library: Gssapi,
    handle: Handle,
    target: Handle,
    flags: u32,
    is_established: bool,
}

// SAFETY: GSSAPI lets any thread use a context, one at a time.
unsafe impl Send for Context {}

impl Context {
    /// The `gss_ctx_id_t`, which is NULL before the first step.
    pub(crate) fn handle(&self) -> *mut c_void {
        self.handle
    }

    /// Moves the context out, and leaves one with which every step fails.
    pub(crate) fn take(&mut self) -> Self {
        Self {
            handle: mem::replace(&mut self.handle, ptr::null_mut()),
            target: mem::replace(&mut self.target, ptr::null_mut()),
            ..*self
        }
    }

    pub(crate) fn is_established(&self) -> bool {
        self.is_established
    }

    /// Takes the server's token, which is empty at first, and gives the next one for it, if any.
    /// This may wait for the key distribution centre.
    pub(crate) fn step(&mut self, token: &[u8]) -> Result<Option<Buffer>, Failure> {
        self.step_as(None, token)
    }

    /// Like [`Self::step`], for a thread whose default credentials may be others.
    pub(crate) fn step_as(
        &mut self,
        credentials: Option<&Credentials>,
        token: &[u8],
    ) -> Result<Option<Buffer>, Failure> {
        let credentials = credentials.map_or(ptr::null_mut(), |credentials| credentials.handle);
        let (mut minor, mut reply) = (0, self.library.buffer());
        // SAFETY: the handles are live or NULL, and each pointer is to a local or an allowed NULL.
        let major = cancellation::postponed(|| unsafe {
            (self.library.0.gss_init_sec_context)(
                &mut minor,
                credentials,
                &mut self.handle,
                self.target,
                ptr::null(),
                self.flags,
                0,
                ptr::null_mut(),
                &token.into(),
                ptr::null_mut(),
                &mut reply.desc,
                ptr::null_mut(),
                ptr::null_mut(),
            )
        });
        self.is_established = major == COMPLETE;
        match major {
            COMPLETE | CONTINUE_NEEDED => Ok(Some(reply).filter(|reply| !reply.is_empty())),
            _ => Err(self.library.failure(major, minor)),
        }
    }

    /// The most plaintext that [`Self::wrap`] fits into `token_len` bytes.
    pub(crate) fn max_plaintext_len(&self, token_len: u32) -> Result<usize, Failure> {
        let mut max_plaintext_len = 0;
        // SAFETY: the handle is live or NULL, and the pointers are to locals.
        self.library.call(|minor| unsafe {
            (self.library.0.gss_wrap_size_limit)(
                minor,
                self.handle,
                1,
                0,
                token_len,
                &mut max_plaintext_len,
            )
        })?;
        Ok(max_plaintext_len as usize)
    }

    /// Encrypts `plaintext`. Returns `None` if the mechanism would only sign it.
    pub(crate) fn wrap(&mut self, plaintext: &[u8]) -> Result<Option<Buffer>, Failure> {
        let (mut encrypted, mut token) = (0, self.library.buffer());
        // SAFETY: the handle is live or NULL, and the input is only read.
        self.library.call(|minor| unsafe {
            let (input, output) = (&plaintext.into(), &mut token.desc);
            (self.library.0.gss_wrap)(minor, self.handle, 1, 0, input, &mut encrypted, output)
        })?;
        Ok((encrypted != 0).then_some(token))
    }

    /// Decrypts `token`, and may overwrite it. Returns `None` if it was only signed.
    pub(crate) fn unwrap(&mut self, token: &mut [u8]) -> Result<Option<Buffer>, Failure> {
        let (mut encrypted, mut plaintext) = (0, self.library.buffer());
        let input = BufferDesc {
            length: token.len(),
            start: token.as_mut_ptr(),
        };
        // SAFETY: the handle is live or NULL, and each pointer is to a local or an allowed NULL.
        self.library.call(|minor| unsafe {
            let (output, quality) = (&mut plaintext.desc, ptr::null_mut());
            (self.library.0.gss_unwrap)(minor, self.handle, &input, output, &mut encrypted, quality)
        })?;
        Ok((encrypted != 0).then_some(plaintext))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let functions = self.library.0;
        // SAFETY: each handle is live or NULL, which the library ignores. Neither is used again.
        unsafe {
            (functions.gss_delete_sec_context)(&mut 0, &mut self.handle, ptr::null_mut());
            (functions.gss_release_name)(&mut 0, &mut self.target);
        }
    }
}
