//! Connection options: parsing them, and listing their defaults.

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use zeroize::Zeroize;

use super::boundary::{as_char_ptr, c_str, entry, malloc_message, store};
use crate::conninfo::{Error, Key, Options};
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::transport::tls::holds_key;

/// One connection option. An array of them ends with an entry whose keyword is NULL.
#[repr(C)]
pub struct _PQconninfoOption {
    /// The option's name in a connection string.
    pub keyword: *mut c_char,
    /// The environment variable that supplies it, or NULL.
    pub envvar: *mut c_char,
    /// Its built-in default, or NULL.
    pub compiled: *mut c_char,
    /// Its value, or NULL.
    pub val: *mut c_char,
    /// A caption for it in a dialog.
    pub label: *mut c_char,
    /// How a dialog should show it: "" as it is, "*" hidden, "D" only when debugging.
    pub dispchar: *mut c_char,
    /// The width of its field in a dialog, in characters.
    pub dispsize: c_int,
}

pub type PQconninfoOption = _PQconninfoOption;

/// Every option, with the value that it would have now if a connection string left it out.
/// Returns NULL without memory. Free the array with PQconninfoFree().
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQconndefaults() -> *mut PQconninfoOption {
    entry(|| Options::defaults().map_or(ptr::null_mut(), |options| options_array(&options)))
}

/// Every option, with the value that `conninfo` gives it; defaults are not applied. Free the array
/// with PQconninfoFree().
///
/// Returns NULL on failure. Unless `errmsg` is NULL, `*errmsg` is then a message to free with
/// PQfreemem(), or NULL if there was no memory for one.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconninfoParse(
    conninfo: *const c_char,
    errmsg: *mut *mut c_char,
) -> *mut PQconninfoOption {
    entry(|| {
        // SAFETY: `conninfo` is NULL or a C string.
        let parsed = match unsafe { c_str(conninfo) } {
            Some(text) => Options::parse(text.to_bytes()),
            None => Err(Error::NullString),
        };
        let (array, message) = match parsed.inspect(crate::connect::note_parsed) {
            Ok(options) => (options_array(&options), ptr::null_mut()),
            Err(_) if errmsg.is_null() => (ptr::null_mut(), ptr::null_mut()),
            Err(error) => (ptr::null_mut(), malloc_message(error)),
        };
        // SAFETY: `errmsg` is NULL or writable.
        unsafe { store(errmsg, message) };
        array
    })
}

/// Frees an array of options, first wiping its values. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconninfoFree(connOptions: *mut PQconninfoOption) {
    // SAFETY: `connOptions` is NULL or an array from this library, and is not used again.
    entry(|| unsafe { free_options(connOptions) })
}

/// An array for the caller to pass to `PQconninfoFree`, or NULL without memory.
pub(super) fn options_array(options: &Options) -> *mut PQconninfoOption {
    let keys = options.listed();
    // SAFETY: calloc has no preconditions. Its zeros end the array wherever filling stops.
    let array = unsafe { libc::calloc(keys.clone().count() + 1, size_of::<PQconninfoOption>()) };
    let array = array.cast::<PQconninfoOption>();
    if array.is_null() {
        return array;
    }
    for (index, key) in keys.enumerate() {
        match describe(key, options.get(key)) {
            // SAFETY: the array has an entry for each key.
            Ok(option) => unsafe { array.add(index).write(option) },
            Err(OutOfMemory) => {
                // SAFETY: the array is well formed, and nobody else has seen it.
                unsafe { free_options(array) };
                return ptr::null_mut();
            }
        }
    }
    array
}

fn describe(key: Key, value: Option<&CStr>) -> Result<PQconninfoOption, OutOfMemory> {
    let declaration = key.declaration();
    let copy = value.map(|value| MallocBytes::terminated(value.to_bytes()));
    let is_key = value.is_some_and(|value| holds_key(key, value));
    Ok(PQconninfoOption {
        keyword: as_char_ptr(declaration.keyword),
        envvar: as_char_ptr(declaration.variable),
        compiled: as_char_ptr(key.default_value()),
        val: copy
            .transpose()?
            .map_or(ptr::null_mut(), MallocBytes::into_raw),
        label: as_char_ptr(declaration.label),
        dispchar: as_char_ptr(if is_key {
            c"*"
        } else {
            declaration.display_flag
        }),
        dispsize: declaration.display_size.into(),
    })
}

/// # Safety
/// `array` is NULL or came from [`options_array`]; each value is NULL or a C string from malloc.
unsafe fn free_options(array: *mut PQconninfoOption) {
    let mut next = array;
    // SAFETY: the array and its values came from malloc, and an entry without a keyword ends it.
    unsafe {
        while let Some(option) = next.as_ref().filter(|option| !option.keyword.is_null()) {
            if !option.val.is_null() {
                slice::from_raw_parts_mut(option.val, libc::strlen(option.val)).zeroize();
                libc::free(option.val.cast());
            }
            next = next.add(1);
        }
        libc::free(array.cast());
    }
}
