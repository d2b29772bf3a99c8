//! See [`inlet_fuzz::json`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::json(input));
