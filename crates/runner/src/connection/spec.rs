//! The ways in which a run begins (start, fork or replay), each reduced to a prepared request and a generation plan.

use std::sync::Arc;

use railmask_engine::{Cause, Style, TokenId};
use railmask_protocol::{End, Fault, FaultKind, Header, Output, Report, Request};

use super::FindRecent;
use crate::pasted::Pasted;
use crate::runner::{self, Continuation, Done, GenerationPlan, PreparedRequest, PresetToken, Runner, TRACE_CANDIDATES};
use crate::sampling;

/// Where a run's request comes from, which decides what must still be done to prepare it.
enum RequestSource {
    Prepared(Arc<PreparedRequest>),
    Request(Box<Request>),
    /// A request, and the text of the output to replay.
    Text(Box<Request>, String),
    Pasted(Box<Pasted>),
}

pub(super) struct RunSpec {
    source: RequestSource,
    plan: GenerationPlan,
    /// How the output that is replayed ended, if that is known.
    pub recorded_end: Option<End>,
    /// Whether it has not ended yet.
    ongoing: bool,
}

impl RunSpec {
    pub fn start(request: Request, prefix: Vec<TokenId>, token: Option<TokenId>, paused: bool, trace: bool) -> Self {
        Self::live(RequestSource::Request(Box::new(request)), prefix, token, paused, trace)
    }

    pub fn fork(
        prepared: Arc<PreparedRequest>,
        prefix: Vec<TokenId>,
        token: Option<TokenId>,
        paused: bool,
        trace: bool,
    ) -> Self {
        Self::live(RequestSource::Prepared(prepared), prefix, token, paused, trace)
    }

    fn live(source: RequestSource, prefix: Vec<TokenId>, token: Option<TokenId>, paused: bool, trace: bool) -> Self {
        let preset: Vec<PresetToken> = token.into_iter().map(PresetToken::Chosen).collect();
        let continuation =
            if paused { Continuation::PauseAt(prefix.len() + preset.len()) } else { Continuation::Sample };
        let plan = GenerationPlan {
            prefix,
            preset,
            continuation,
            candidates: trace.then_some(TRACE_CANDIDATES),
            end_step: trace,
            ..GenerationPlan::default()
        };
        Self { source, plan, recorded_end: None, ongoing: false }
    }

    pub fn replay(request: Request, output: Output) -> Self {
        match output {
            Output::Text(text) => Self::replaying(RequestSource::Text(Box::new(request), text), Vec::new()),
            Output::Tokens(tokens) => Self::replaying(
                RequestSource::Request(Box::new(request)),
                tokens.into_iter().map(PresetToken::Replayed).collect(),
            ),
        }
    }

    pub fn pasted(body: &str, output: &str) -> Result<Self, Fault> {
        Ok(Self::replaying(RequestSource::Pasted(Box::new(Pasted::parse(body, output)?)), Vec::new()))
    }

    pub fn recent(find: &FindRecent, id: &str) -> Result<Self, Fault> {
        let gone =
            "this runner does not have that request: it keeps only the latest, and none from before it was started";
        let (request, preset, recorded_end) = find(id).ok_or_else(|| Fault::new(FaultKind::NotFound, gone))?;
        // The replay of an output that is still being written stops where that has got to.
        let (ongoing, recorded_end) = (recorded_end.is_none(), recorded_end.or(Some(Done::unstarted(None).end)));
        Ok(Self { recorded_end, ongoing, ..Self::replaying(RequestSource::Request(Box::new(request)), preset) })
    }

    fn replaying(source: RequestSource, preset: Vec<PresetToken>) -> Self {
        let plan = GenerationPlan {
            preset,
            continuation: Continuation::End,
            candidates: Some(TRACE_CANDIDATES),
            ..GenerationPlan::default()
        };
        Self { source, plan, recorded_end: None, ongoing: false }
    }

    /// The request, the plan, and the header of the run's trace.
    pub async fn prepare(self, runner: &Arc<Runner>) -> Result<(Arc<PreparedRequest>, GenerationPlan, Header), Fault> {
        let prepare = |mut request: Box<Request>| {
            request.fill_websocket_defaults();
            runner.prepare(*request)
        };
        let (prepared, text, mut report) = match self.source {
            RequestSource::Prepared(prepared) => (prepared, None, None),
            RequestSource::Request(request) => (prepare(request).await?, None, None),
            RequestSource::Text(request, text) => (prepare(request).await?, Some(text), None),
            RequestSource::Pasted(pasted) => {
                let (prepared, text, report) = prepare_pasted(runner, *pasted).await?;
                (prepared, Some(text), Some(report))
            }
        };
        let (mut plan, mut header) = (self.plan, prepared.header(runner));
        if let Some(text) = text {
            let text = prepared.composition.lead_in.as_ref().map_or("", |lead_in| &lead_in.healed).to_owned() + &text;
            let vocabulary = runner.model().vocabulary.clone();
            let unspellable =
                |error| Fault::new(FaultKind::Request, format!("the model cannot write this output: {error}"));
            let tokens = runner::blocking(move || vocabulary.tokenize(text.as_bytes()).map_err(unspellable)).await?;
            plan.preset = tokens.into_iter().map(PresetToken::Replayed).collect();
        }
        if let Some(report) = &mut report {
            let describe = |preset: &PresetToken| sampling::describe(&runner.model().vocabulary, preset.token());
            report.tokens = plan.preset.iter().map(describe).collect();
            header.request.settings.max_tokens = report.max_tokens;
        }
        let replayed = plan.continuation == Continuation::End;
        Ok((prepared, plan, Header { replayed, ongoing: self.ongoing, report, ..header }))
    }
}

/// The request of another server, the text to replay, and the diagnosis.
async fn prepare_pasted(runner: &Arc<Runner>, pasted: Pasted) -> Result<(Arc<PreparedRequest>, String, Report), Fault> {
    let request = pasted.request_to_replay();
    let mut prepared = runner.prepare(request.clone()).await?;
    let (owner, checked) = (Arc::clone(runner), Arc::clone(&prepared));
    let (text, report, breaks_style) = runner::blocking(move || {
        let diagnosis = pasted.diagnose(owner.compiler());
        let diagnosis = diagnosis.map_err(|error| Fault::new(FaultKind::Constraint, error.to_string()))?;
        let (text, report) = pasted.to_replay(diagnosis, &checked.composition);
        let rejection = checked.guide().and_then(|guide| guide.why_not_text(text.as_bytes()));
        Ok((text, report, rejection.is_some_and(|rejection| matches!(rejection.cause, Cause::Style { .. }))))
    })
    .await?;
    // The other server may not know the style that the request names. A rejection for that alone would hide the fault
    // that the user is looking for.
    if breaks_style {
        prepared = runner.prepare(Request { style: Style::exact(), ..request }).await?;
    }
    Ok((prepared, text, report))
}
