#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| msmq_fuzz_checks::RPC.run(input));
