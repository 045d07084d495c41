//! Applies a configuration file that was written for another OpenSSL: all of it, or it is an error.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use openssl_sys as ffi;

use super::{Context, Reason, c_str, check, clear_errors, initialize, non_null};
use crate::sys::dynamic;
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;

const BUILT_IN_PROVIDERS: [&CStr; 4] = [c"base", c"default", c"legacy", c"null"];

/// OpenSSL's `CONF_VALUE`.
#[repr(C)]
struct Setting {
    section: *const c_char,
    name: *const c_char,
    value: *const c_char,
}

unsafe extern "C" {
    fn NCONF_load(conf: *mut ffi::CONF, path: *const c_char, bad_line: *mut c_long) -> c_int;
    fn NCONF_get_section(conf: *const ffi::CONF, name: *const c_char) -> *mut ffi::OPENSSL_STACK;
    fn CONF_modules_load(conf: *const ffi::CONF, section: *const c_char, flags: c_ulong) -> c_int;
    fn OSSL_LIB_CTX_set_conf_diagnostics(context: *mut ffi::OSSL_LIB_CTX, is_on: c_int);
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error("cannot obey \"{0}\": {1}")]
    Refused(Text, Refusal),
    #[error("cannot obey \"{0}\": it names the provider \"{1}\"")]
    Provider(Text, Text),
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    ByOpenSsl(Reason),
    #[error("it turns FIPS mode on")]
    Fips,
}

/// A parsed file.
pub(crate) struct Policy<'a> {
    path: &'a CStr,
    conf: NonNull<ffi::CONF>,
}

impl<'a> Policy<'a> {
    /// `None` if the file changes nothing, like the one that comes with OpenSSL.
    pub(crate) fn read(path: &'a CStr) -> Result<Option<Self>, PolicyError> {
        let policy = Self::parse(path)
            .map_err(|reason| PolicyError::Refused(path.into(), Refusal::ByOpenSsl(reason)))?;
        let main = policy
            .section(c"default")
            .find(|&(name, _)| name == c"openssl_conf");
        let mut changes_something = false;
        for (module, section) in main.into_iter().flat_map(|(_, main)| policy.section(main)) {
            if module != c"providers" {
                changes_something = true;
                continue;
            }
            for (provider, _) in policy.section(section) {
                // OpenSSL would pass over a provider that it cannot load.
                if !BUILT_IN_PROVIDERS.contains(&provider) {
                    return Err(PolicyError::Provider(path.into(), provider.into()));
                }
                changes_something |= provider != c"default";
            }
        }
        Ok(changes_something.then_some(policy))
    }

    /// Only the first call in a process has an effect. Later ones repeat its outcome.
    pub(crate) fn apply(&self) -> Result<(), PolicyError> {
        static APPLIED: OnceLock<Result<(), Refusal>> = OnceLock::new();
        let outcome = *APPLIED.get_or_init(|| self.load_modules());
        outcome.map_err(|refusal| PolicyError::Refused(self.path.into(), refusal))
    }

    fn parse(path: &'a CStr) -> Result<Self, Reason> {
        // OpenSSL's code is part of this library, and runs when a thread that has used it ends.
        dynamic::stay_loaded();
        initialize()?;
        // SAFETY: NULL selects the usual syntax.
        let conf = non_null(unsafe { ffi::NCONF_new(ptr::null_mut()) })?;
        let policy = Self { path, conf };
        // SAFETY: `conf` is live, the path is a C string, and the line's number is optional.
        check(unsafe { NCONF_load(conf.as_ptr(), path.as_ptr(), ptr::null_mut()) })?;
        Ok(policy)
    }

    fn load_modules(&self) -> Result<(), Refusal> {
        // SAFETY: `conf` is live. NULL selects the usual section, and the default library context.
        let is_fips = unsafe {
            check(CONF_modules_load(self.conf.as_ptr(), ptr::null(), 0))
                .map_err(Refusal::ByOpenSsl)?;
            // Otherwise a new context passes over the TLS settings that it does not understand.
            OSSL_LIB_CTX_set_conf_diagnostics(ptr::null_mut(), 1);
            ffi::EVP_default_properties_is_fips_enabled(ptr::null_mut()) == 1
        };
        if is_fips {
            return Err(Refusal::Fips);
        }
        Context::new(false).map(drop).map_err(Refusal::ByOpenSsl)
    }

    /// The names and values in a section. A missing one has none.
    fn section<'s>(&'s self, name: &CStr) -> impl Iterator<Item = (&'s CStr, &'s CStr)> + use<'s> {
        // SAFETY: `conf` is live, and the name is a C string.
        let settings = unsafe { NCONF_get_section(self.conf.as_ptr(), name.as_ptr()) };
        clear_errors();
        // SAFETY: `conf` owns the stack and its settings. The count of a NULL stack is negative.
        let count = unsafe { ffi::OPENSSL_sk_num(settings) };
        // SAFETY: the index is within the stack, and the strings last as long as `conf`.
        (0..count).filter_map(move |index| unsafe {
            let setting = ffi::OPENSSL_sk_value(settings, index)
                .cast::<Setting>()
                .as_ref()?;
            Some((c_str(setting.name)?, c_str(setting.value)?))
        })
    }
}

impl Drop for Policy<'_> {
    fn drop(&mut self) {
        // SAFETY: this is its one owner. OpenSSL's modules copy what they keep.
        unsafe { ffi::NCONF_free(self.conf.as_ptr()) }
    }
}
