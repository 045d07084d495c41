//! Runs each fuzz target on the same random inputs every time.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::input::FIRST_WORD;
use super::*;

fn check(cases: u32, inputs: impl Strategy<Value = Vec<u8>>, target: fn(&[u8])) {
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let seeded = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let outcome = TestRunner::new_with_rng(config, seeded).run(&inputs, |input| {
        target(&input);
        Ok(())
    });
    outcome.unwrap();
}

fn mostly_words(longest: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![1 => any::<u8>(), 4 => FIRST_WORD..], 0..longest)
}

#[test]
fn sessions() {
    check(1500, vec(any::<u8>(), 0..400), session::run);
}

#[test]
fn start_ups() {
    check(1500, vec(any::<u8>(), 0..40), startup::run);
}

#[test]
fn connection_strings() {
    check(5000, mostly_words(8), conninfo::run);
}

#[test]
fn service_files() {
    check(2000, mostly_words(40), service_file::run);
}

#[test]
fn password_files() {
    check(2000, mostly_words(40), password_file::run);
}

#[test]
fn scram_exchanges() {
    check(400, vec(any::<u8>(), 0..60), scram::run);
}

#[test]
fn escaping() {
    check(2000, mostly_words(20), escape::run);
}
