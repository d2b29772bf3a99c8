//! See [`inlet_fuzz::date_patterns`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::date_patterns(input));
