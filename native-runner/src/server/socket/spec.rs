//! The ways in which a run begins (start, fork or replay), each reduced to a prepared request and a generation plan.

use std::sync::Arc;

use railmask_engine::{Cause, Style, TokenId};
use railmask_protocol::{End, Fault, FaultKind, Output, Request};

use crate::api::Pasted;
use crate::runner::{self, Continuation, GenerationPlan, PreparedRequest, PresetToken, Runner, TRACE_CANDIDATES};
use crate::server::App;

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
        Self { source, plan, recorded_end: None }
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

    pub fn pasted(app: &App, body: &str, output: &str) -> Result<Self, Fault> {
        let defaults = Request { style: app.options.defaults.style.clone(), ..Request::default() };
        Ok(Self::replaying(RequestSource::Pasted(Box::new(Pasted::parse(body, output, &defaults)?)), Vec::new()))
    }

    pub fn recent(app: &App, id: &str) -> Result<Self, Fault> {
        let gone =
            "this runner does not have that request: it keeps only the latest, and none from before it was started";
        let record = app.recent.as_ref().and_then(|recent| recent.get(id));
        let (request, preset, recorded_end) = record.ok_or_else(|| Fault::new(FaultKind::NotFound, gone))?.replay();
        Ok(Self { recorded_end, ..Self::replaying(RequestSource::Request(Box::new(request)), preset) })
    }

    fn replaying(source: RequestSource, preset: Vec<PresetToken>) -> Self {
        let plan = GenerationPlan {
            preset,
            continuation: Continuation::End,
            candidates: Some(TRACE_CANDIDATES),
            ..GenerationPlan::default()
        };
        Self { source, plan, recorded_end: None }
    }

    pub async fn prepare(mut self, runner: &Arc<Runner>) -> Result<(Arc<PreparedRequest>, GenerationPlan), Fault> {
        match &mut self.source {
            RequestSource::Prepared(_) => {}
            RequestSource::Request(request) | RequestSource::Text(request, _) => request.fill_websocket_defaults(),
            // Its output is read as that of the answer alone.
            RequestSource::Pasted(pasted) => pasted.request.settings.token_healing = Some(false),
        }
        let (prepared, text) = match self.source {
            RequestSource::Prepared(prepared) => return Ok((prepared, self.plan)),
            RequestSource::Request(request) => return Ok((runner.prepare(*request).await?, self.plan)),
            RequestSource::Text(request, text) => (runner.prepare(*request).await?, text),
            RequestSource::Pasted(pasted) => {
                let mut prepared = runner.prepare(pasted.request.clone()).await?;
                let (answer, content) = (prepared.answer.clone(), pasted.content().to_owned());
                let rejection =
                    runner::blocking(move || Ok(answer.and_then(|answer| answer.check(content.as_bytes()).err())));
                // The other server had a JSON style of its own. A rejection for style alone would hide the fault that
                // the user is looking for, so the replay uses the exact style.
                if rejection.await?.is_some_and(|rejection| matches!(rejection.cause, Cause::Style { .. })) {
                    prepared = runner.prepare(Request { style: Style::exact(), ..pasted.request.clone() }).await?;
                }
                let text = pasted.text(&prepared.composition);
                (prepared, text)
            }
        };
        let text = prepared.composition.lead_in.as_ref().map_or("", |lead_in| &lead_in.healed).to_owned() + &text;
        let vocabulary = runner.model().vocabulary.clone();
        let unspellable =
            |error| Fault::new(FaultKind::Request, format!("the model cannot write this output: {error}"));
        let tokens = runner::blocking(move || vocabulary.tokenize(text.as_bytes()).map_err(unspellable)).await?;
        Ok((prepared, GenerationPlan { preset: tokens.into_iter().map(PresetToken::Replayed).collect(), ..self.plan }))
    }
}
