//! See [`inlet_fuzz::globs`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::globs(input));
