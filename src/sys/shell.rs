//! Runs a shell command so that the host process cannot tell.
//!
//! A child that calls `exec` raises SIGCHLD, and the host's `wait` may take it. So the shell is the
//! child of a supervisor, which is cloned with no exit signal and never calls `exec`. As with
//! `vfork`, the supervisor shares our memory while the calling thread is suspended.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Resource, getrlimit};

use super::errno::{Errno, uninterrupted};
use super::memory::{OutOfMemory, TryGrow};

const STACK_SIZE: usize = 128 * 1024;
/// As with `system`, this is the status if the shell could not be started.
const NOT_STARTED: c_int = 127;
/// Where the supervisor keeps [`Command::orphan_socket`]. It closes every higher descriptor.
const ORPHAN_SOCKET: RawFd = 3;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("could not be run: {0}")]
    NotRun(#[from] Errno),
    #[error("did not finish in {}s", .0.as_secs())]
    TimedOut(Duration),
    #[error("exited with status 126 (not executable)")]
    NotExecutable,
    #[error("exited with status 127 (command not found)")]
    NotFound,
    /// As in the shell, a signal counts as 128 plus its number.
    #[error("exited with status {0}")]
    Status(c_int),
}

impl From<OutOfMemory> for Failure {
    fn from(_: OutOfMemory) -> Self {
        Errno(libc::ENOMEM).into()
    }
}

pub(crate) struct Command<'a> {
    pub(crate) text: &'a CStr,
    /// Each `NAME=value` is followed by a NUL.
    pub(crate) environment: &'a [u8],
    pub(crate) time_limit: Duration,
    /// Is shut down when the command ends, if this process has exited by then. A forked child may
    /// be waiting at its other end.
    pub(crate) orphan_socket: RawFd,
}

/// What the supervisor works from.
struct Task<'a> {
    command: &'a Command<'a>,
    variables: &'a [*const c_char],
    output: RawFd,
    parent: libc::pid_t,
    deadline: Instant,
    errno: Option<Errno>,
}

impl Command<'_> {
    /// Returns how many bytes of standard output it has put in `output`. A command that prints
    /// more than a pipe holds runs into the time limit.
    ///
    /// The calling thread must be one of ours, which have all signals blocked.
    pub(crate) fn run(&self, output: &mut [u8]) -> Result<usize, Failure> {
        let mut variables = Vec::new();
        let terminated = |variable: &&[u8]| variable.ends_with(&[0]);
        let each = self.environment.split_inclusive(|&byte| byte == 0);
        for variable in each.filter(terminated) {
            variables.try_push(variable.as_ptr().cast())?;
        }
        variables.try_push(ptr::null())?;
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).map_err(Errno::from)?;
        let mut task = Task {
            command: self,
            variables: &variables,
            output: writer.as_raw_fd(),
            parent: rustix::process::getpid().as_raw_pid(),
            deadline: Instant::now() + self.time_limit,
            errno: None,
        };
        match (task.run_supervisor()?, task.errno) {
            (0, _) => {}
            (_, Some(errno)) => return Err(errno.into()),
            _ if task.deadline <= Instant::now() => return Err(Failure::TimedOut(self.time_limit)),
            (126, _) => return Err(Failure::NotExecutable),
            (NOT_STARTED, _) => return Err(Failure::NotFound),
            (status, _) => return Err(Failure::Status(status)),
        }
        // The pipe may never end: the command can leave a daemon behind, and the host can fork.
        rustix::io::ioctl_fionbio(&reader, true).map_err(Errno::from)?;
        match rustix::io::read(&reader, output) {
            Err(rustix::io::Errno::AGAIN) => Ok(0),
            count => Ok(count.map_err(Errno::from)?),
        }
    }
}

impl Task<'_> {
    /// Returns the shell's exit status.
    fn run_supervisor(&mut self) -> Result<c_int, Failure> {
        extern "C" fn supervisor(task: *mut c_void) -> c_int {
            // SAFETY: the thread that owns the task is suspended until this process exits.
            let task = unsafe { &mut *task.cast::<Task<'_>>() };
            let status = task.supervise().unwrap_or_else(|errno| {
                task.errno = Some(errno);
                NOT_STARTED
            });
            // SAFETY: no pointers are involved.
            unsafe {
                if libc::getppid() != task.parent {
                    libc::shutdown(ORPHAN_SOCKET, libc::SHUT_WR);
                }
                libc::_exit(status)
            }
        }

        let mut stack = Vec::<u128>::new();
        let reserved = stack.try_reserve_exact(STACK_SIZE / size_of::<u128>());
        reserved.map_err(OutOfMemory::from)?;
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
        let task = ptr::from_mut(self).cast();
        let (flags, mut status) = (libc::CLONE_VM | libc::CLONE_VFORK, 0);
        // SAFETY: the stack and the task outlive the supervisor. That has this thread's thread-local
        // variables to itself, and takes no lock.
        let clone = |flags| Errno::check(unsafe { libc::clone(supervisor, top, flags, task) });
        let pid = match clone(flags) {
            // qemu-user insists on the usual exit signal.
            Err(Errno(libc::EINVAL)) => clone(flags | libc::SIGCHLD),
            outcome => outcome,
        }?;
        // SAFETY: `status` is writable.
        uninterrupted(|| unsafe { libc::waitpid(pid, &mut status, libc::__WALL) } as isize)?;
        Ok(exit_status(status))
    }

    fn supervise(&self) -> Result<c_int, Errno> {
        // SAFETY: no pointers are involved, and the signal actions are this process's own copy.
        unsafe {
            // The command gets no terminal to prompt on.
            libc::setsid();
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            // What we kill must not pass to the host, which in a container adopts orphans.
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        }
        self.arrange_descriptors()?;
        let (shell, mut status) = (self.spawn_shell()?, 0);
        // SAFETY: all zeroes is a signal set, and each pointer is to a whole value or may be NULL.
        unsafe {
            let mut child_ended = mem::zeroed();
            libc::sigaddset(&mut child_ended, libc::SIGCHLD);
            while Errno::check(libc::waitpid(shell, &mut status, libc::WNOHANG))? == 0 {
                let Some(left) = self.deadline.checked_duration_since(Instant::now()) else {
                    libc::kill(-shell, libc::SIGKILL);
                    while libc::waitpid(-shell, ptr::null_mut(), 0) > 0 {}
                    return Ok(128 + libc::SIGKILL);
                };
                let left = libc::timespec {
                    tv_sec: left.as_secs() as _,
                    tv_nsec: left.subsec_nanos().into(),
                };
                libc::sigtimedwait(&child_ended, ptr::null_mut(), &left);
            }
        }
        Ok(exit_status(status))
    }

    /// Leaves the command its standard output alone. Its standard error may show the secret.
    fn arrange_descriptors(&self) -> Result<(), Errno> {
        let first = ORPHAN_SOCKET + 1;
        // SAFETY: the descriptors are this process's own copies, and the path is a C string.
        unsafe {
            // If the host has closed a standard stream, one of these may have its number.
            let set_aside = |fd| Errno::check(libc::fcntl(fd, libc::F_DUPFD, first));
            let (output, socket) = (self.output, self.command.orphan_socket);
            let (output, socket) = (set_aside(output)?, set_aside(socket)?);
            let null = Errno::check(libc::openat(
                libc::AT_FDCWD,
                c"/dev/null".as_ptr(),
                libc::O_RDWR,
            ))?;
            for (from, to) in [(null, 0), (null, 2), (output, 1)] {
                Errno::check(libc::dup2(from, to))?;
            }
            Errno::check(libc::dup3(socket, ORPHAN_SOCKET, libc::O_CLOEXEC))?;
            // Linux has had this call since 5.9.
            if libc::syscall(libc::SYS_close_range, first, c_uint::MAX, 0) != 0 {
                let limit = getrlimit(Resource::Nofile).current;
                let limit = limit.and_then(|limit| limit.try_into().ok());
                (first..limit.unwrap_or(c_int::MAX)).for_each(|fd| _ = libc::close(fd));
            }
        }
        Ok(())
    }

    /// Starts the shell in a process group of its own, with no signal blocked or ignored.
    fn spawn_shell(&self) -> Result<libc::pid_t, Errno> {
        use libc::{POSIX_SPAWN_SETPGROUP, POSIX_SPAWN_SETSIGDEF, POSIX_SPAWN_SETSIGMASK};
        let flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
        let text = self.command.text.as_ptr();
        let arguments = [c"sh".as_ptr(), c"-c".as_ptr(), text, ptr::null()];
        let mut pid = 0;
        // SAFETY: all zeroes is a signal set, and attributes own nothing. Both lists hold C strings
        // and end with NULL.
        let code = unsafe {
            let (mut attributes, mut signals) = (mem::zeroed(), mem::zeroed());
            libc::posix_spawnattr_init(&mut attributes);
            libc::posix_spawnattr_setflags(&mut attributes, flags as _);
            libc::posix_spawnattr_setsigmask(&mut attributes, &signals);
            libc::sigfillset(&mut signals);
            libc::posix_spawnattr_setsigdefault(&mut attributes, &signals);
            libc::posix_spawn(
                &mut pid,
                c"/bin/sh".as_ptr(),
                ptr::null(),
                &attributes,
                arguments.as_ptr().cast(),
                self.variables.as_ptr().cast(),
            )
        };
        if code == 0 { Ok(pid) } else { Err(Errno(code)) }
    }
}

fn exit_status(wait_status: c_int) -> c_int {
    match libc::WIFEXITED(wait_status) {
        true => libc::WEXITSTATUS(wait_status),
        false => 128 + libc::WTERMSIG(wait_status),
    }
}
