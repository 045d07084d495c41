//! The line that `bench/report.h` describes.

use std::cell::Cell;
use std::time::Instant;
use std::{env, fs, io};

pub struct Checksum {
    pub covers_every_byte: bool,
    sum: Cell<u64>,
}

impl Checksum {
    pub fn from_environment() -> Self {
        Self {
            covers_every_byte: env::var_os("VERIFY").is_some(),
            sum: Cell::new(0),
        }
    }

    pub fn add(&self, number: u64) {
        self.sum.set(self.sum.get().wrapping_add(number));
    }

    pub fn note(&self, bytes: &[u8]) {
        self.add(bytes.len() as u64 + bytes.first().map_or(0, |&byte| u64::from(byte)));
        if self.covers_every_byte {
            let mix = |sum: u64, &byte: &u8| sum.wrapping_mul(31).wrapping_add(byte.into());
            self.sum.set(bytes.iter().fold(self.sum.get(), mix));
        }
    }
}

pub struct Start {
    peak_kb: i64,
    kept_kb: i64,
    elapsed: Instant,
    cpu: f64,
}

impl Start {
    pub fn now() -> io::Result<Self> {
        Ok(Self {
            peak_kb: status_kb("VmHWM:")?,
            kept_kb: status_kb("VmRSS:")?,
            elapsed: Instant::now(),
            cpu: cpu_seconds(),
        })
    }

    pub fn report(self, checksum: &Checksum) -> io::Result<()> {
        let elapsed = self.elapsed.elapsed().as_secs_f64();
        let cpu = cpu_seconds() - self.cpu;
        let peak = status_kb("VmHWM:")? - self.peak_kb;
        let kept = status_kb("VmRSS:")? - self.kept_kb;
        println!("{elapsed} {cpu} {peak} {kept} {}", checksum.sum.get());
        Ok(())
    }
}

fn cpu_seconds() -> f64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is a timespec that the call may write.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

fn status_kb(field: &str) -> io::Result<i64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|&word| word != field);
    let kb = words.nth(1).and_then(|word| word.parse().ok());
    kb.ok_or_else(|| io::Error::other(format!("no {field} in /proc/self/status")))
}
