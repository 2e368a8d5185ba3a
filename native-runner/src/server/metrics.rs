//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::App;
use super::error::ApiError;

pub(super) async fn metrics(app: State<Arc<App>>) -> Result<Response, ApiError> {
    let runner = app.runner()?;
    let (metrics, mut text) = (runner.metrics(), String::new());
    let (memory, memory_limit) = (runner.compiler().memory_use(), runner.compiler().limits().memory);
    let busy = metrics.busy_slots.get();
    let single = [
        ("slots", "Sequences that can be decoded at once.", runner.slots() as u64),
        ("slots_busy", "Sequences that are being decoded.", busy),
        (
            "queued",
            "Sequences that are being prepared or wait for a slot.",
            (runner.in_flight() as u64).saturating_sub(busy),
        ),
        ("constraints_cached", "Compiled constraints in the cache.", memory.cached_constraints as u64),
        ("constraints_compiled_total", "Constraints that were not in the cache.", metrics.compiles.get()),
        ("tokens_evaluated_total", "Tokens that the model has read.", metrics.evaluated_tokens.get()),
        ("tokens_cached_total", "Tokens that a slot already held.", metrics.cached_tokens.get()),
        ("tokens_generated_total", "Tokens of outputs.", metrics.generated_tokens.get()),
        ("tokens_forced_total", "Tokens of outputs that a constraint forced.", metrics.forced_tokens.get()),
        ("forward_passes_total", "Batches.", metrics.forward_passes.get()),
        ("preemptions_total", "Sequences sent back to the queue by a full context.", metrics.preemptions.get()),
        ("non_finite_logits_total", "Rows of logits with NaN or infinity.", metrics.non_finite_logits.get()),
    ];
    let mut family = |name: &str, help: &str, samples: &[(String, u64)]| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP railmask_{name} {help}\n# TYPE railmask_{name} {kind}");
        text.extend(samples.iter().map(|(labels, value)| format!("railmask_{name}{labels} {value}\n")));
    };
    single.into_iter().for_each(|(name, help, value)| family(name, help, &[(String::new(), value)]));
    let reasons = [
        ("stop", &metrics.stopped),
        ("length", &metrics.limited),
        ("cancelled", &metrics.cancelled),
        ("error", &metrics.failed),
    ];
    let samples = reasons.map(|(reason, counter)| (format!("{{reason=\"{reason}\"}}"), counter.get()));
    family("outputs_total", "Outputs that have ended. A pause counts as cancelled.", &samples);
    let rest = [
        ("constraint_bytes", "Memory of constraints, cached or in use, and of compiles.", memory.constraints as u64),
        ("mask_bytes", "Memory of cached masks.", memory.masks as u64),
        ("constraint_memory_limit_bytes", "The limit on the memory of constraints and masks.", memory_limit as u64),
        ("spec_decode_num_drafts_total", "Drafts that the model has verified.", metrics.drafts.get()),
        ("spec_decode_num_draft_tokens_total", "Tokens that those drafts guessed.", metrics.drafted_tokens.get()),
        ("spec_decode_num_accepted_tokens_total", "Guessed tokens that were right.", metrics.accepted_tokens.get()),
    ];
    rest.into_iter().for_each(|(name, help, value)| family(name, help, &[(String::new(), value)]));
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
