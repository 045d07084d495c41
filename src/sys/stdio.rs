//! The application's C streams, and the pager that may stand in for its standard output.

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};

use libc::FILE;

use super::environment;
use super::memory::try_c_string;

// A thread may be cancelled in any of these.
unsafe extern "C-unwind" {
    fn fwrite(bytes: *const c_void, size: usize, count: usize, file: *mut FILE) -> usize;
    fn fflush(file: *mut FILE) -> c_int;
    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE;
    fn pclose(file: *mut FILE) -> c_int;
}

unsafe extern "C" {
    static mut stdin: *mut FILE;
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
}

/// An open `FILE` that belongs to someone else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CFile(NonNull<FILE>);

impl CFile {
    /// # Safety
    /// `file` is NULL, or stays open for as long as it is used.
    pub(crate) unsafe fn new(file: *mut FILE) -> Option<Self> {
        NonNull::new(file).map(Self)
    }

    /// Like [`Self::new`], but NULL stands for `stdout`.
    ///
    /// # Safety
    /// The stream stays open for as long as it is used. An application can close `stdout` too.
    pub(crate) unsafe fn new_or_stdout(file: *mut FILE) -> Option<Self> {
        // SAFETY: whichever stream is chosen is NULL or stays open.
        unsafe { Self::new(if file.is_null() { stdout } else { file }) }
    }

    /// The screen's size, if this is the standard output of someone at a terminal.
    pub(crate) fn screen(self) -> Option<Screen> {
        // SAFETY: as in C, no other thread assigns to the standard streams meanwhile.
        let (input, output) = unsafe { (stdin, stdout) };
        if input.is_null() || output != self.0.as_ptr() {
            return None;
        }
        // SAFETY: `output` is this open stream, and the application keeps `stdin` valid.
        let (input, output) = unsafe { (libc::fileno(input), libc::fileno(output)) };
        // SAFETY: isatty accepts any number.
        let is_terminal = |descriptor| unsafe { libc::isatty(descriptor) } == 1;
        if !is_terminal(input) || !is_terminal(output) {
            return None;
        }
        let mut size = MaybeUninit::<libc::winsize>::zeroed();
        // SAFETY: the request fills in a winsize, for which zeroes are valid too.
        let size = unsafe {
            libc::ioctl(output, libc::TIOCGWINSZ, size.as_mut_ptr());
            size.assume_init()
        };
        Some(match (size.ws_row.into(), size.ws_col.into()) {
            (0, _) | (_, 0) => Screen {
                rows: 24,
                columns: 80,
            },
            (rows, columns) => Screen { rows, columns },
        })
    }
}

impl Write for CFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the stream is open.
        Ok(unsafe { fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.0.as_ptr()) })
    }

    fn flush(&mut self) -> io::Result<()> {
        // SAFETY: the stream is open.
        match unsafe { fflush(self.0.as_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Writes to C's `stderr`, which the application may have buffered or pointed elsewhere.
pub(crate) fn warn(text: &[u8]) {
    // SAFETY: the application keeps `stderr` NULL or valid, and `file` ends with this call.
    if let Some(mut file) = unsafe { CFile::new(stderr) } {
        // There is nowhere to report a failure.
        _ = file.write(text);
    }
}

/// Neither dimension is 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Screen {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

/// A command that reads what we write. Dropping it waits for the command to end.
pub(crate) struct Pager {
    pipe: CFile,
    _sigpipe: SignalHeld,
}

impl Pager {
    /// Runs the command that `PAGER` names, if it names one.
    pub(crate) fn start() -> Option<Self> {
        let command = environment::read(c"PAGER", try_c_string)?.ok()?;
        if command.to_bytes().trim_ascii().is_empty() {
            return None;
        }
        // SAFETY: flushing NULL flushes every stream, and the pipe stays open until `drop`.
        let pipe = unsafe {
            fflush(ptr::null_mut());
            CFile::new(popen(command.as_ptr(), c"w".as_ptr()))?
        };
        // SIGPIPE is blocked only now, or the command would inherit the mask.
        Some(Self {
            pipe,
            _sigpipe: SignalHeld::new(libc::SIGPIPE),
        })
    }

    pub(crate) fn input(&mut self) -> &mut dyn Write {
        &mut self.pipe
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        // SAFETY: the stream came from popen, and `input` lets no copy of it escape.
        unsafe { pclose(self.pipe.0.as_ptr()) };
    }
}

/// Blocks a signal on this thread while it lives, and discards one that is raised meanwhile.
pub(super) struct SignalHeld {
    signal: c_int,
    previous_mask: libc::sigset_t,
    /// A signal that was already pending is the application's, and must be left for it.
    was_pending: bool,
    /// A signal mask belongs to one thread, so this must be dropped where it was made.
    _not_send: PhantomData<*const ()>,
}

impl SignalHeld {
    pub(super) fn new(signal: c_int) -> Self {
        // SAFETY: zeroes are a valid set, and each call gets valid sets.
        unsafe {
            let [mut previous_mask, mut pending] = mem::zeroed::<[libc::sigset_t; 2]>();
            libc::pthread_sigmask(libc::SIG_BLOCK, &only(signal), &mut previous_mask);
            libc::sigpending(&mut pending);
            let was_pending = libc::sigismember(&pending, signal) == 1;
            Self {
                signal,
                previous_mask,
                was_pending,
                _not_send: PhantomData,
            }
        }
    }
}

impl Drop for SignalHeld {
    fn drop(&mut self) {
        // SAFETY: zeroes are a valid timeout, and each call gets valid sets.
        unsafe {
            if !self.was_pending {
                libc::sigtimedwait(&only(self.signal), ptr::null_mut(), &mem::zeroed());
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous_mask, ptr::null_mut());
        }
    }
}

fn only(signal: c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        set.assume_init()
    }
}
