//! From a request's constraint, think block and tools to a guide, through the runner's compiler and its queue.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use railmask_engine::{CompileError, CompileErrorKind, Constraint, ConstraintSpec, Guide, GuideError, Vocabulary};
use railmask_protocol::{Composition, Fault, FaultKind, Request};

use super::{Runner, blocking};

/// The most warnings about the constraint and the tools of one request.
const MAX_WARNINGS: usize = 20;
/// What messages call the constraint on the answer.
const ANSWER: &str = "the constraint";

pub(super) struct Compiled {
    /// A guide at the start of the whole output.
    pub guide: Guide,
    /// What that guide was made from.
    whole: Constraint,
    vocabulary: Vocabulary,
    /// The constraint on the answer alone.
    pub answer: Option<Constraint>,
    /// The constraint of each source in the whole.
    pub sources: Vec<Constraint>,
    /// What is probably a mistake in the answer's constraint, or in a tool's parameters.
    pub warnings: Vec<String>,
}

/// What one request has compiled. It holds a copy of the sources, so it is not kept while the request waits.
struct Specs {
    whole: ConstraintSpec,
    answer: Option<ConstraintSpec>,
    /// Each source with what messages call it, the answer first.
    names: Vec<(ConstraintSpec, String)>,
}

impl Specs {
    fn new(request: &Request, composition: &Composition) -> Self {
        let Request { constraint, style, documents, .. } = request;
        let answer =
            constraint.clone().map(|source| ConstraintSpec::with_documents(source, style.clone(), documents.clone()));
        let whole =
            railmask_chat::compose_spec(composition, answer.clone(), style).unwrap_or_else(ConstraintSpec::text);
        let tools = composition.calls.iter().flat_map(|calls| {
            calls.tools.iter().map(|tool| {
                let part = if tool.grammar.is_some() { "grammar" } else { "parameters" };
                (
                    railmask_chat::arguments_spec(tool, &calls.format, style),
                    format!("the {part} of the tool {:?}", tool.name),
                )
            })
        });
        let names = answer.iter().map(|answer| (answer.clone(), ANSWER.to_owned())).chain(tools).collect();
        Self { whole, answer, names }
    }

    /// The answer, unless it is a part of the whole. Where calls are required it is not, but is checked all the same.
    fn unused_answer(&self) -> Option<&ConstraintSpec> {
        self.answer.as_ref().filter(|answer| !self.whole.sources().contains(answer))
    }

    /// The fault for a refusal of the whole, which names the source that is to blame.
    fn fault(&self, error: &CompileError) -> Fault {
        let sources = self.whole.sources();
        let source = error.source_index().map_or(&self.whole, |index| &sources[index]);
        match self.names.iter().find(|named| named.0 == *source) {
            Some((_, name)) if name == ANSWER => fault(name, error),
            // A client would underline the place in its constraint.
            other => Fault { diagnostic: None, ..fault(other.map_or("the tools", |named| &named.1), error) },
        }
    }
}

impl Runner {
    /// Compiles what `request` is to be held to. What is cached does not wait in the queue.
    pub(super) async fn compile(
        self: &Arc<Self>,
        request: &Arc<Request>,
        composition: &Composition,
    ) -> Result<Compiled, Fault> {
        let job = Arc::new((Arc::clone(self), Arc::clone(request), composition.clone()));
        let shared = Arc::clone(&job);
        let cached = blocking(move || {
            let (runner, request, composition) = &*shared;
            let specs = Specs::new(request, composition);
            runner.is_cached(&specs).then(|| runner.compile_now(request, &specs, &AtomicBool::new(false))).transpose()
        });
        if let Some(compiled) = cached.await? {
            return Ok(compiled);
        }
        let counted = Once::new();
        let attempt = move |stop: &AtomicBool| {
            let (runner, request, composition) = &*job;
            let specs = Specs::new(request, composition);
            // Another request may have compiled the same while this one was in the queue.
            if !runner.is_cached(&specs) {
                counted.call_once(|| runner.metrics.compiles.add(1));
            }
            runner.compile_now(request, &specs, stop)
        };
        self.compile_queue.run(attempt).await
    }

    fn is_cached(&self, specs: &Specs) -> bool {
        specs.unused_answer().into_iter().chain([&specs.whole]).all(|spec| self.compiler.cached(spec).is_some())
    }

    /// Compiles the answer's constraint and the tools, and collects their warnings. Fails soon after `stop` is set.
    fn compile_now(&self, request: &Request, specs: &Specs, stop: &AtomicBool) -> Result<Compiled, Fault> {
        let unused_answer = specs.unused_answer().map(|answer| self.compiler.compile_until(answer, stop));
        let unused_answer = unused_answer.transpose().map_err(|error| fault(ANSWER, &error))?;
        let whole = self.compiler.compile_until(&specs.whole, stop).map_err(|error| specs.fault(&error))?;
        let sources: Vec<Constraint> = whole.sources().into_iter().chain(unused_answer).collect();
        let compiled = |spec: &ConstraintSpec| sources.iter().find(|source| source.spec() == *spec);

        let mut warnings = Vec::new();
        for (spec, name) in &specs.names {
            // Linting takes as long as compiling, and cannot be stopped once it has begun.
            if stop.load(Ordering::Relaxed) {
                return Err(Fault::new(FaultKind::Constraint, "compiling was stopped"));
            }
            let room = MAX_WARNINGS - warnings.len();
            let found = compiled(spec).filter(|_| room > 0).map(Constraint::warnings).unwrap_or_default();
            warnings.extend(found.iter().take(room).map(|warning| format!("in {name}: {warning}")));
        }

        let end_tokens = [self.model.vocabulary.end_tokens(), &request.settings.stop_tokens].concat();
        let vocabulary = self.compiler.with_end_tokens(&self.model.vocabulary, &end_tokens);
        let vocabulary = vocabulary.map_err(|error| fault("the tables for these stop tokens", &error))?;
        let guide = Guide::new(&whole, &vocabulary).map_err(|error| match error {
            GuideError::Memory { error } => fault(ANSWER, &error),
            other => Fault::new(FaultKind::Constraint, other.to_string()),
        })?;
        let answer = specs.answer.as_ref().and_then(compiled).cloned();
        Ok(Compiled { guide, whole, vocabulary, answer, warnings, sources })
    }

    /// Computes masks ahead on a spare thread, while the model reads the prompt. If that thread is busy, the guides
    /// compute what they need.
    pub(super) fn warm(&self, compiled: &Compiled) {
        if let Ok(permit) = Arc::clone(&self.warming).try_acquire_owned() {
            let (whole, vocabulary) = (compiled.whole.clone(), compiled.vocabulary.clone());
            crate::tasks::run_aside(move || {
                let _permit = permit;
                whole.warm(&vocabulary);
            });
        }
    }
}

/// The fault for a refusal to compile `what`. A lack of memory is no fault of the request, which may be sent again.
pub(super) fn fault(what: &str, error: &CompileError) -> Fault {
    let message = format!("cannot compile {what}: {error}");
    match error.kind() {
        CompileErrorKind::OutOfMemory => Fault::new(FaultKind::Busy, message),
        _ => Fault {
            diagnostic: Some(Box::new(error.diagnostic().clone())),
            ..Fault::new(FaultKind::Constraint, message)
        },
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::{Source, TokenKind, Vocabulary};
    use railmask_protocol::{CallFormat, Calls, Tool};

    use super::*;
    use crate::runner::RunnerOptions;
    use crate::scripted_model::Scripted;

    #[test]
    fn a_compile_gives_up_when_it_is_stopped() {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
        let vocabulary = Vocabulary::new(bytes.chain([("</s>".into(), TokenKind::End)])).unwrap();
        let (model, decoder) = Scripted::new(vocabulary, |_, _| {}).load();
        let runner = Runner::start(model, decoder, RunnerOptions::default());
        let properties: Vec<String> = (0..2000).map(|n| format!(r#""k{n}": {{"maxLength": {n}}}"#)).collect();
        let schema = format!(r#"{{"properties": {{{}}}}}"#, properties.join(","));
        let tools = vec![Tool { name: "f".into(), parameters: schema.clone(), ..Tool::default() }];
        let with_tools = Composition {
            calls: Some(Calls { tools, required: true, parallel: false, format: CallFormat::default() }),
            ..Composition::default()
        };
        let with_schema = Request { constraint: Some(Source::Schema(schema)), ..Request::default() };
        for (request, composition) in [(with_schema, Composition::default()), (Request::default(), with_tools)] {
            let specs = Specs::new(&request, &composition);
            assert!(runner.compile_now(&request, &specs, &AtomicBool::new(true)).is_err() && !runner.is_cached(&specs));
            assert!(runner.compile_now(&request, &specs, &AtomicBool::new(false)).is_ok() && runner.is_cached(&specs));
        }
    }
}
