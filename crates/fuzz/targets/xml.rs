//! See [`inlet_fuzz::xml`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::xml(input));
