//! See [`inlet_fuzz::statements`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::statements(input));
