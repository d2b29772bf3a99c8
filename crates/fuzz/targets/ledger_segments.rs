//! See [`inlet_fuzz::ledger_segments`].
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| inlet_fuzz::ledger_segments(input));
