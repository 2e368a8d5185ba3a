//! Verdicts on scripted devices. Those on real models are tested through the binary.

use railmask_protocol::Prompt;

use super::report::Verdict;
use super::{DoctorOptions, Machine, Report};
use crate::device::tests::{Damage, HEALTHY, NAN, NONSENSE, placement};

#[track_caller]
fn check(cpu: Damage, gpu: Damage, prompt: Option<&str>, verdict: Verdict, says: &str) {
    let mut report = Report::new(Machine::default());
    let options = DoctorOptions { prompt: prompt.map(|text| Prompt::user(None, text)), template: None, steps: 4 };
    report.examine(&placement(cpu, gpu, 32), &options).unwrap();
    assert!(report.verdict == verdict && report.to_string().contains(says), "{report}");
}

#[test]
fn the_verdict_follows_from_which_side_fails() {
    check(HEALTHY, HEALTHY, None, Verdict::Ok, "differ by 0.000");
    check(HEALTHY, NAN, None, Verdict::BrokenDevice, "--device cpu");
    check(HEALTHY, NONSENSE, None, Verdict::BrokenDevice, "FAILED   logits");
    check(NAN, NAN, None, Verdict::BrokenModel, "Fetch the file again");
    check(NAN, HEALTHY, None, Verdict::BrokenDevice, "the CPU is not");
}

#[test]
fn a_fault_that_needs_a_long_prompt_or_the_users_own_is_found() {
    let when_long: Damage = |tokens, row| row[0] = if tokens.len() > 601 { f32::NAN } else { row[0] };
    check(HEALTHY, when_long, None, Verdict::BrokenDevice, "NaN logits at step 3");
    let after_tilde: Damage = |tokens, row| row[0] = if tokens[0] == u32::from(b'~') { f32::NAN } else { row[0] };
    check(HEALTHY, after_tilde, None, Verdict::Ok, "all is well");
    check(HEALTHY, after_tilde, Some("~x"), Verdict::BrokenDevice, "the given prompt, 2 tokens");
}
