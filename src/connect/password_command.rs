//! Runs `OXIPQ_PASSWORD_COMMAND` on a helper thread, and keeps what it printed for a while.
//!
//! Connects to one server as one user share a run, so a pool that fills starts one command. A run
//! outlives a connect that gives up on it, so the next connect finds its answer.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use zeroize::{Zeroizing, zeroize_stack};

use crate::conninfo::{Config, Host, Key, SECRET_LIMIT, Secret, SecretError, secret_in_output};
use crate::sys::dynamic::stay_loaded;
use crate::sys::environment;
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_c_string, try_concat, try_share};
use crate::sys::per_process::{self, PerProcess};
use crate::sys::process::Process;
use crate::sys::shell::{Command, Failure};
use crate::sys::socket::Socket;
use crate::sys::thread::{self, Job};

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// The shortest-lived of the clouds' tokens lasts 15 minutes.
const LIFETIME: Duration = Duration::from_secs(5 * 60);
const MOST_KEPT: usize = 64;

type Answer = Arc<OnceLock<Result<Secret, SecretError>>>;

/// The oldest comes first.
static RUNS: PerProcess<Vec<Run>> = PerProcess::new();

struct Run {
    /// The command, and the variables that we set for it.
    key: Zeroizing<Vec<u8>>,
    began: Instant,
    answer: Answer,
    /// Becomes readable when the answer is there, and is then closed.
    done: Option<Socket>,
}

/// One connect's wait for a run.
pub(super) struct Ticket {
    answer: Answer,
    /// A socket, because Ruby can wait on nothing else. It is a duplicate, because an event loop
    /// takes each number only once.
    done: Option<Socket>,
    owner: Process,
}

impl Ticket {
    /// Joins a run or starts one. An answer that is the `refused` secret is not given again.
    pub(super) fn new(
        command: &CStr,
        config: &Config,
        host: &Host,
        refused: Option<&Secret>,
    ) -> Result<Self, Failure> {
        let variables = own_variables(config, host)?;
        let key = Zeroizing::new(try_concat(&[command.to_bytes_with_nul(), &variables])?);
        // The thread may outlive `dlclose`, so its code must.
        stay_loaded();
        let mut runs = RUNS.lock();
        per_process::remove(&mut runs, |run| run.is_stale(refused));
        let is_shared = config.settings.caches;
        if let Some(run) = runs.iter().find(|run| is_shared && run.key == key) {
            return run.ticket();
        }
        let run = Run::start(key, command, &variables)?;
        let ticket = run.ticket()?;
        if is_shared {
            if runs.len() == MOST_KEPT {
                runs.remove(0);
            }
            runs.try_push(run)?;
        }
        Ok(ticket)
    }

    pub(super) fn answer(&self) -> Option<Result<Secret, SecretError>> {
        self.answer.get().cloned()
    }

    /// Whether a fork has left the run's thread behind, so that no answer will come.
    pub(super) fn is_inherited(&self) -> bool {
        self.owner != Process::current()
    }

    pub(super) fn descriptor(&self) -> Option<RawFd> {
        self.done.as_ref().map(Socket::as_raw_fd)
    }
}

impl Run {
    fn start(key: Zeroizing<Vec<u8>>, command: &CStr, variables: &[u8]) -> Result<Self, Failure> {
        let answer = try_share(OnceLock::new())?;
        let [done, signal] = Socket::pair()?;
        thread::start(try_share(Runner {
            command: try_c_string(command.to_bytes())?,
            environment: environment_with(variables)?,
            answer: answer.clone(),
            signal,
        })?)?;
        Ok(Self {
            key,
            began: Instant::now(),
            answer,
            done: Some(done),
        })
    }

    fn is_stale(&self, refused: Option<&Secret>) -> bool {
        match self.answer.get() {
            None => false,
            Some(Err(_)) => true,
            Some(Ok(secret)) => {
                self.began.elapsed() > LIFETIME
                    || refused.is_some_and(|refused| Arc::ptr_eq(refused, secret))
            }
        }
    }

    fn ticket(&self) -> Result<Ticket, Failure> {
        Ok(Ticket {
            answer: self.answer.clone(),
            done: self.done.as_ref().map(Socket::duplicate).transpose()?,
            owner: Process::current(),
        })
    }
}

/// Each is `NAME=value` and a NUL. The last keeps a command that uses libpq from running itself.
fn own_variables(config: &Config, host: &Host) -> Result<Vec<u8>, OutOfMemory> {
    try_concat(&[
        b"PGHOST=",
        host.name().to_bytes(),
        b"\0PGPORT=",
        host.port_text().to_bytes(),
        b"\0PGUSER=",
        config.options.bytes(Key::User),
        b"\0PGDATABASE=",
        config.options.bytes(Key::DbName),
        b"\0OXIPQ_PASSWORD_COMMAND=off\0",
    ])
}

/// The process's variables, which may hold secrets, with `own` in place of their namesakes.
fn environment_with(own: &[u8]) -> Result<Zeroizing<Vec<u8>>, OutOfMemory> {
    fn name(variable: &[u8]) -> Option<&[u8]> {
        variable.split(|&byte| byte == b'=').next()
    }
    environment::read_all(|variables| {
        let mut parts = Vec::new();
        for variable in variables.map(CStr::to_bytes_with_nul) {
            let mut replacements = own.split(|&byte| byte == 0);
            if !replacements.any(|replacement| name(replacement) == name(variable)) {
                parts.try_push(variable)?;
            }
        }
        parts.try_push(own)?;
        try_concat(&parts).map(Zeroizing::new)
    })
}

struct Runner {
    command: CString,
    environment: Zeroizing<Vec<u8>>,
    answer: Answer,
    signal: Socket,
}

impl Runner {
    // Not inlined, so that its frame is among those that are wiped.
    #[inline(never)]
    fn secret(&self) -> Result<Secret, SecretError> {
        let mut output = Zeroizing::new(Vec::new());
        let reserved = output.try_reserve_exact(SECRET_LIMIT);
        reserved.map_err(OutOfMemory::from)?;
        output.resize(SECRET_LIMIT, 0);
        let command = Command {
            text: &self.command,
            environment: &self.environment,
            time_limit: TIME_LIMIT,
            orphan_socket: self.signal.as_raw_fd(),
        };
        let len = command.run(&mut output)?;
        output.truncate(len);
        secret_in_output(&output)
    }
}

impl Job for Runner {
    const THREAD_NAME: &CStr = c"oxipq-password";
    const STACK_SIZE: usize = 256 * 1024;

    fn run(runner: Arc<Self>) {
        _ = runner.answer.set(runner.secret());
        // libc keeps a thread's stack for the next thread.
        zeroize_stack::<{ Self::STACK_SIZE / 4 }>();
        let is_own = |run: &&mut Run| Arc::ptr_eq(&run.answer, &runner.answer);
        if let Some(run) = RUNS.lock().iter_mut().find(is_own) {
            run.done = None;
        }
        // Closing would wake nobody while a forked child has a copy.
        _ = runner.signal.shut_down_output();
    }
}
