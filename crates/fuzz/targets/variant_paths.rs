//! See [`inlet_fuzz::variant_paths`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::variant_paths(input));
