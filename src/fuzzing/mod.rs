//! What the fuzz targets do with their input. `fuzz/` runs these bodies under libFuzzer, and
//! `cargo test` runs them on seeded random input. Each `run` panics if an invariant is broken.
//!
//! None of them opens a file or reaches a network.

pub mod conninfo;
pub mod escape;
mod input;
pub mod password_file;
pub mod scram;
pub mod service_file;
pub mod session;
pub mod startup;

#[cfg(test)]
mod tests;
