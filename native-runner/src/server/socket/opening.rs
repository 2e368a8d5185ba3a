//! The ways in which a run begins, each brought down to a prepared request and a course.

use std::sync::Arc;

use railmask_engine::{Cause, Style, TokenId};
use railmask_protocol::{End, Fault, FaultKind, Output, Request};

use crate::openai::Pasted;
use crate::runner::{self, Course, Given, Prepared, Runner, TRACE_CANDIDATES, Then};
use crate::server::App;

/// What still has to be done to get a prepared request.
enum Subject {
    Prepared(Arc<Prepared>),
    Request(Box<Request>),
    /// The text is the output.
    Text(Box<Request>, String),
    Pasted(Box<Pasted>),
}

pub(super) struct Opening {
    subject: Subject,
    course: Course,
    /// How the output that is replayed ended, if that is known.
    pub recorded_end: Option<End>,
}

impl Opening {
    pub fn start(request: Request, prefix: Vec<TokenId>, token: Option<TokenId>, paused: bool, trace: bool) -> Self {
        Self::live(Subject::Request(Box::new(request)), prefix, token, paused, trace)
    }

    pub fn fork(
        prepared: Arc<Prepared>,
        prefix: Vec<TokenId>,
        token: Option<TokenId>,
        paused: bool,
        trace: bool,
    ) -> Self {
        Self::live(Subject::Prepared(prepared), prefix, token, paused, trace)
    }

    fn live(subject: Subject, prefix: Vec<TokenId>, token: Option<TokenId>, paused: bool, trace: bool) -> Self {
        let given: Vec<Given> = token.into_iter().map(Given::Chosen).collect();
        let then = if paused { Then::PauseAt(prefix.len() + given.len()) } else { Then::Sample };
        let course = Course {
            prefix,
            given,
            then,
            candidates: trace.then_some(TRACE_CANDIDATES),
            end_step: trace,
            ..Course::default()
        };
        Self { subject, course, recorded_end: None }
    }

    pub fn replay(request: Request, output: Output) -> Self {
        match output {
            Output::Text(text) => Self::replaying(Subject::Text(Box::new(request), text), Vec::new()),
            Output::Tokens(tokens) => {
                Self::replaying(Subject::Request(Box::new(request)), tokens.into_iter().map(Given::Replayed).collect())
            }
        }
    }

    pub fn pasted(app: &App, body: &str, output: &str) -> Result<Self, Fault> {
        let defaults = Request { style: app.options.defaults.style.clone(), ..Request::default() };
        Ok(Self::replaying(Subject::Pasted(Box::new(Pasted::parse(body, output, &defaults)?)), Vec::new()))
    }

    pub fn recent(app: &App, id: &str) -> Result<Self, Fault> {
        let gone =
            "this runner does not have that request: it keeps only the latest, and none from before it was started";
        let record = app.recent.as_ref().and_then(|recent| recent.get(id));
        let (request, given, recorded_end) = record.ok_or_else(|| Fault::new(FaultKind::NotFound, gone))?.replay();
        Ok(Self { recorded_end, ..Self::replaying(Subject::Request(Box::new(request)), given) })
    }

    fn replaying(subject: Subject, given: Vec<Given>) -> Self {
        let course = Course { given, then: Then::End, candidates: Some(TRACE_CANDIDATES), ..Course::default() };
        Self { subject, course, recorded_end: None }
    }

    pub async fn prepare(self, runner: &Arc<Runner>) -> Result<(Arc<Prepared>, Course), Fault> {
        let (prepared, text) = match self.subject {
            Subject::Prepared(prepared) => return Ok((prepared, self.course)),
            Subject::Request(request) => return Ok((runner.prepare(*request).await?, self.course)),
            Subject::Text(request, text) => (runner.prepare(*request).await?, text),
            Subject::Pasted(pasted) => {
                let mut prepared = runner.prepare(pasted.request.clone()).await?;
                let (answer, content) = (prepared.answer.clone(), pasted.content().to_owned());
                let rejection =
                    runner::blocking(move || Ok(answer.and_then(|answer| answer.check(content.as_bytes()).err())));
                // The other server had a style of its own, and that is not what its user came to find out.
                if rejection.await?.is_some_and(|rejection| matches!(rejection.cause, Cause::Style { .. })) {
                    prepared = runner.prepare(Request { style: Style::exact(), ..pasted.request.clone() }).await?;
                }
                let text = pasted.text(prepared.thinking.as_ref());
                (prepared, text)
            }
        };
        let vocabulary = runner.model().vocabulary.clone();
        let unspellable =
            |error| Fault::new(FaultKind::Request, format!("the model cannot write this output: {error}"));
        let tokens = runner::blocking(move || vocabulary.tokenize(text.as_bytes()).map_err(unspellable)).await?;
        Ok((prepared, Course { given: tokens.into_iter().map(Given::Replayed).collect(), ..self.course }))
    }
}
