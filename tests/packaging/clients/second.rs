//! Another Rust static library, whose runtime must work beside ours.

use std::{hint, panic};

#[unsafe(no_mangle)]
pub extern "C" fn second_catches_its_panic() -> bool {
    panic::set_hook(Box::new(|_| {}));
    panic::catch_unwind(|| hint::black_box(Vec::<u8>::new())[0]).is_err()
}
