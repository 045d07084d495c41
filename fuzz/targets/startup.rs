#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| oxipq_fuzz::fuzzing::startup::run(data));
