//! Libraries that are opened on first use, so that programs which never need them neither pay for
//! loading them nor have to have them installed.

use std::ffi::{CStr, OsStr, c_void};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use super::memory::try_to_vec;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "could not load library \"{}\": {}",
    lossy(library.to_bytes()),
    lossy(reason.as_deref().unwrap_or(b"out of memory"))
)]
pub(crate) struct LoadError {
    library: &'static CStr,
    /// `None` if there was no memory to copy it.
    reason: Option<Vec<u8>>,
}

impl LoadError {
    fn new(library: &'static CStr, reason: &CStr) -> Self {
        let reason = try_to_vec(reason.to_bytes()).ok();
        Self { library, reason }
    }
}

/// Shows a library's text as UTF-8. Unlike `String::from_utf8_lossy`, this never allocates.
pub(super) fn lossy(text: &[u8]) -> impl Display {
    OsStr::from_bytes(text).display()
}

/// An open library. It is never closed, so its functions stay valid.
pub(crate) struct Library {
    handle: NonNull<c_void>,
    name: &'static CStr,
}

impl Library {
    /// Tries each name in turn. If none loads, the error is about the preferred one.
    ///
    /// # Safety
    /// Loading runs a library's initialisers, so each name must be that of a trusted library.
    pub(crate) unsafe fn open(
        preferred: &'static CStr,
        others: &[&'static CStr],
    ) -> Result<Self, LoadError> {
        if is_statically_linked() {
            return Err(LoadError::new(
                preferred,
                c"the program is statically linked",
            ));
        }
        let open_one = |name: &'static CStr| {
            // SAFETY: `name` is a C string, and the caller trusts the library's initialisers.
            let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
            let handle = NonNull::new(handle).ok_or_else(|| last_error(name))?;
            Ok(Self { handle, name })
        };
        open_one(preferred).or_else(|error| {
            let opened = others.iter().find_map(|&name| open_one(name).ok());
            opened.ok_or(error)
        })
    }

    /// The address of a function or a variable, in this library or in one that it needs.
    pub(super) fn symbol(&self, name: &CStr) -> Result<NonNull<c_void>, LoadError> {
        // SAFETY: the handle is open, and `name` is a C string.
        let address = unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) };
        NonNull::new(address).ok_or_else(|| last_error(self.name))
    }
}

/// Keeps `dlclose` from unloading this library.
pub(crate) fn stay_loaded() {
    use libc::{RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD};
    // SAFETY: all zeroes is a `Dl_info`, whose file name is a C string once `dladdr` succeeds.
    unsafe {
        let mut place: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_loaded as *const _, &mut place) != 0 {
            libc::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        }
    }
}

/// In a static program, a loaded library brings a second libc, and crashes when threads call it.
fn is_statically_linked() -> bool {
    !is_exported(c"malloc")
}

/// Whether the program, or a library that it has loaded for all to use, exports `name`.
pub(super) fn is_exported(name: &CStr) -> bool {
    // SAFETY: the name is a C string.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null()
}

fn last_error(library: &'static CStr) -> LoadError {
    // SAFETY: dlerror returns NULL or this thread's message, which is copied at once.
    let reason = unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    LoadError::new(library, reason.unwrap_or(c"the loader gave no reason"))
}

/// Declares a struct of a library's functions, and its `get()`, which loads them once. A failure is
/// not remembered, and no lock is held while loading, so a `fork` meanwhile does no harm.
///
/// As with an `extern` block, a declaration must name trusted libraries and give true signatures.
macro_rules! dynamic_library {
    (
        $visibility:vis struct $name:ident from [$preferred:expr $(, $other:expr)* $(,)?];
        $(fn $function:ident $parameters:tt $(-> $returned:ty)?;)*
    ) => {
        $visibility struct $name {
            $(pub $function: unsafe extern "C-unwind" fn $parameters $(-> $returned)?,)*
        }

        impl $name {
            $visibility fn get() -> Result<&'static Self, $crate::sys::dynamic::LoadError> {
                static LOADED: std::sync::OnceLock<$name> = std::sync::OnceLock::new();
                if let Some(functions) = LOADED.get() {
                    return Ok(functions);
                }
                let (preferred, others) = ($preferred, [$($other),*]);
                // SAFETY: the declaration names only trusted system libraries.
                let library = unsafe { $crate::sys::dynamic::Library::open(preferred, &others) }?;
                let functions = Self {$(
                    $function: {
                        const NAME: &str = concat!(stringify!($function), "\0");
                        let address = library.symbol(const {
                            match std::ffi::CStr::from_bytes_with_nul(NAME.as_bytes()) {
                                Ok(name) => name,
                                Err(_) => panic!("an identifier has no NUL"),
                            }
                        })?;
                        type Function = unsafe extern "C-unwind" fn $parameters $(-> $returned)?;
                        // SAFETY: the declaration gives the function's true signature.
                        unsafe { std::mem::transmute::<std::ptr::NonNull<_>, Function>(address) }
                    },
                )*};
                Ok(LOADED.get_or_init(|| functions))
            }
        }
    };
}

pub(crate) use dynamic_library;

#[cfg(test)]
mod tests {
    use std::ffi::c_int;

    use super::*;

    #[test]
    fn a_later_name_serves_when_the_first_is_missing() {
        dynamic_library! {
            struct Libc from [c"liboxipq-absent.so.1", c"libc.so.6"];
            fn abs(number: c_int) -> c_int;
        }
        // SAFETY: abs has no preconditions.
        assert_eq!(unsafe { (Libc::get().unwrap().abs)(-3) }, 3);
    }

    #[test]
    fn errors_name_what_is_missing() {
        // SAFETY: neither library exists.
        let error = unsafe { Library::open(c"liboxipq-absent.so.1", &[c"liboxipq-absent.so.0"]) };
        let message = error.err().unwrap().to_string();
        assert!(message.starts_with("could not load library \"liboxipq-absent.so.1\": "));

        // SAFETY: libc is already loaded.
        let libc = unsafe { Library::open(c"libc.so.6", &[]) }.unwrap();
        let message = libc.symbol(c"no_such_function").unwrap_err().to_string();
        assert!(message.contains("\"libc.so.6\"") && message.contains("no_such_function"));
    }
}
