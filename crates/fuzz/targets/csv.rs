//! See [`inlet_fuzz::csv`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::csv(input));
