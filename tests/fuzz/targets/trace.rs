//! Any text as a saved trace.
#![no_main]

use railmask_fuzz::protocol::{check_round_trip, rebuild};
use railmask_protocol::Trace;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(trace) = Trace::from_json(text) else { return };
    check_round_trip(&trace);
    let output: Vec<u8> = trace.steps.iter().flat_map(|step| step.token.bytes.0.clone()).collect();
    rebuild(&trace.header.request, &trace.header.composition, &output);
});
