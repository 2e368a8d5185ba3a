//! Validates a request, renders its prompt and compiles its constraint, before its first token and off the model's
//! thread.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once};

use railmask_chat::{RenderedPrompt, ReplyParser, TextStream};
use railmask_engine::{CompileError, Constraint, Guide, GuideError, Source, TokenId, TokenKind};
use railmask_protocol::{Composition, Fault, FaultKind, Header, Prompt, Request, Thinking};

use super::cache::{CacheKey, Compiled};
use super::prompt::FittedPrompt;
use super::{Runner, blocking, validate};

/// The most warnings about the constraint and the tools of one request.
const MAX_WARNINGS: usize = 20;

/// A request that has been accepted. Any number of outputs can start from it.
pub struct PreparedRequest {
    /// The request, with its seed and the runner's defaults filled in.
    pub request: Arc<Request>,
    /// The prompt's tokens.
    pub prompt: Vec<TokenId>,
    /// The description of the constraint that was put into the prompt.
    description: Option<String>,
    /// The most tokens of an output.
    pub limit: usize,
    /// The think block to look for in an output. It is part of `composition` only where something is enforced.
    pub(crate) thinking: Option<Thinking>,
    pub(crate) composition: Composition,
    pub(crate) answer: Option<Constraint>,
    constraint_warnings: Arc<[String]>,
    /// What is probably a mistake in the request, its constraint and its tools aside.
    pub(crate) request_warnings: Vec<String>,
    /// A guide at the start of the output, with its budgets set. Each sequence clones it.
    guide: Option<Mutex<Guide>>,
}

impl PreparedRequest {
    /// The header of a trace of this request.
    pub fn header(&self, runner: &Runner) -> Header {
        Header {
            model: runner.model.info.clone(),
            request: Request::clone(&self.request),
            composition: self.composition.clone(),
            prompt: runner.model.detokenize(&self.prompt),
            added_to_prompt: self.description.clone(),
            prompt_tokens: self.prompt.len() as u32,
            token_limit: self.limit as u32,
            replayed: false,
            warnings: self.warnings().cloned().collect(),
        }
    }

    /// What is probably a mistake in the request, its constraint or its tools.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.constraint_warnings.iter().chain(&self.request_warnings)
    }

    /// Turns the bytes of an output of this request into text, up to a stop string.
    pub(super) fn text_stream(&self) -> TextStream {
        let stops = if self.has_free_text() { self.request.settings.stop.as_slice() } else { &[] };
        TextStream::new(stops, self.composition.calls.is_some().then(|| self.parser()))
    }

    /// Whether a reply can have text that is neither a constrained answer nor a call.
    pub(super) fn has_free_text(&self) -> bool {
        self.answer.is_none() && self.composition.calls.as_ref().is_none_or(|calls| !calls.required)
    }

    /// Whether the request has a constraint or tools.
    pub(crate) fn is_constrained(&self) -> bool {
        self.answer.is_some() || self.composition.calls.is_some()
    }

    /// Takes an output of this request apart into reasoning, content and calls.
    pub(crate) fn parser(&self) -> ReplyParser {
        ReplyParser::new(self.thinking.clone(), self.composition.calls.as_ref(), self.answer.as_ref())
    }

    pub(super) fn guide(&self) -> Option<Guide> {
        self.guide.as_ref().map(|guide| crate::lock(guide).clone())
    }
}

impl Runner {
    /// Checks a request, renders its prompt and compiles its constraint.
    ///
    /// If the future is dropped, a schema that is being compiled is given up, and no other stage is begun.
    pub async fn prepare(self: &Arc<Self>, mut request: Request) -> Result<Arc<PreparedRequest>, Fault> {
        validate::request(&request, self.model.vocabulary.len())?;
        self.fill_defaults(&mut request);
        let request = Arc::new(request);
        let (runner, shared) = (Arc::clone(self), Arc::clone(&request));
        let FittedPrompt { rendered: RenderedPrompt { tokens: prompt, thinking }, description, limit, warning } =
            blocking(move || runner.prompt(&shared)).await?;

        let calls = match &request.prompt {
            Prompt::Chat(chat) => railmask_chat::allowed_calls(chat),
            _ => None,
        };
        let constrained = request.constraint.is_some() || calls.is_some();
        let enforced = thinking.clone().filter(|_| constrained || request.settings.think_budget.is_some());
        let composition = Composition { thinking: enforced, calls };
        let (mut guide, mut answer, mut constraint_warnings) = (None, None, Arc::default());
        if constrained || composition.thinking.is_some() {
            let compiled = self.compiled(self.key(&request, &composition)).await?;
            let (shared, budget) = (Arc::clone(&request), constrained && request.settings.budget);
            guide = Some(blocking(move || with_budgets(compiled.guide, &shared, budget.then_some(limit))).await?);
            (answer, constraint_warnings) = (compiled.answer, compiled.warnings);
        }
        let mut request = Arc::unwrap_or_clone(request);
        request.settings.schema_in_prompt.get_or_insert(description.is_some());
        let mut prepared = PreparedRequest {
            request: Arc::new(request),
            prompt,
            description,
            limit,
            thinking,
            composition,
            answer,
            constraint_warnings,
            request_warnings: Vec::from_iter(warning),
            guide: guide.map(Mutex::new),
        };
        if !prepared.has_free_text() && !prepared.request.settings.stop.is_empty() {
            let warning =
                "stop has no effect here: it ends free text, and never cuts a constrained answer or a tool call";
            prepared.request_warnings.push(warning.into());
        }
        Ok(Arc::new(prepared))
    }

    fn fill_defaults(&self, request: &mut Request) {
        let settings = &mut request.settings;
        let in_kwargs = match &request.prompt {
            Prompt::Chat(chat) => {
                ["enable_thinking", "thinking"].iter().find_map(|&key| chat.template_kwargs.get(key)?.as_bool())
            }
            _ => None,
        };
        settings.fill(&self.model.info.sampling);
        settings.think = settings.think.or(in_kwargs).or(self.think);
        settings.think_budget = settings.think_budget.or(self.think_budget);
        if settings.think_budget == Some(0) {
            settings.think = Some(false);
        }
        // A seed of 32 bits survives JavaScript.
        settings.seed.get_or_insert_with(|| fastrand::u32(..).into());
    }

    fn key(&self, request: &Request, composition: &Composition) -> CacheKey {
        let mut stop_tokens = request.settings.stop_tokens.clone();
        stop_tokens.retain(|&token| self.model.vocabulary.kind(token) != Some(TokenKind::End));
        stop_tokens.sort_unstable();
        stop_tokens.dedup();
        CacheKey {
            source: request.constraint.clone(),
            documents: request.documents.clone(),
            style: request.style.clone(),
            composition: composition.clone(),
            stop_tokens,
        }
    }

    async fn compiled(self: &Arc<Self>, key: CacheKey) -> Result<Compiled, Fault> {
        if let Some(compiled) = self.guides.get(&key) {
            return Ok(compiled);
        }
        let (runner, counted) = (Arc::clone(self), Once::new());
        let job = move |stop: &AtomicBool| {
            // Another request may have compiled the same while this one was in the queue.
            if let Some(compiled) = runner.guides.get(&key) {
                return Ok(compiled);
            }
            counted.call_once(|| runner.metrics.compiles.add(1));
            let compiled = runner.compile(&key, stop)?;
            runner.guides.insert(key.clone(), compiled.clone());
            Ok(compiled)
        };
        self.compile_queue.run(job).await
    }

    /// Compiles the answer's constraint and the tools, and collects their warnings. Fails soon after `stop` is set.
    fn compile(&self, key: &CacheKey, stop: &AtomicBool) -> Result<Compiled, Fault> {
        let compile = |source: &Source, documents: &_| Constraint::compile_until(source, &key.style, documents, stop);
        let answer = key.source.as_ref().map(|source| compile(source, &key.documents));
        let answer = answer.transpose().map_err(|error| compile_fault("the constraint", &error))?;
        let (mut warnings, mut lint_skipped) = (Vec::new(), false);
        let mut lint = |what: &str, constraint: &Constraint| {
            // Linting takes as long as compiling, and cannot be stopped once it has begun.
            lint_skipped |= stop.load(Ordering::Relaxed);
            if warnings.len() < MAX_WARNINGS && !lint_skipped {
                let found = constraint.warnings().into_iter().take(MAX_WARNINGS - warnings.len());
                warnings.extend(found.map(|warning| format!("in {what}: {warning}")));
            }
        };
        answer.iter().for_each(|answer| lint("the constraint", answer));
        let mut what = "the tools".to_owned();
        let whole = railmask_chat::compose_with(&key.composition, answer.clone(), |tool| {
            let parameters = format!("the parameters of the tool {:?}", tool.name);
            compile(&Source::Schema(tool.parameters.clone()), &BTreeMap::new())
                .inspect(|constraint| lint(&parameters, constraint))
                .inspect_err(|_| what = parameters)
        });
        let whole = whole.map_err(|error| Fault { diagnostic: None, ..compile_fault(&what, &error) })?;
        if lint_skipped {
            // A result that lacks its warnings must not reach the cache.
            return Err(Fault::new(FaultKind::Constraint, "compiling was stopped"));
        }
        let end_tokens = [self.model.vocabulary.end_tokens(), &key.stop_tokens].concat();
        let vocabulary = self.model.vocabulary.clone().with_end_tokens(&end_tokens);
        let vocabulary = vocabulary.map_err(|error| validate::refusal(error.to_string()))?;
        let guide = Guide::new(&whole.unwrap_or_else(Constraint::text), &vocabulary);
        let guide = guide.map_err(|error| Fault::new(FaultKind::Constraint, error.to_string()))?;
        Ok(Compiled { guide, answer, warnings: warnings.into() })
    }
}

fn compile_fault(what: &str, error: &CompileError) -> Fault {
    let fault = Fault::new(FaultKind::Constraint, format!("cannot compile {what}: {error}"));
    Fault { diagnostic: Some(Box::new(error.diagnostic().clone())), ..fault }
}

fn with_budgets(mut guide: Guide, request: &Request, budget: Option<usize>) -> Result<Guide, Fault> {
    guide.set_think_budget(request.settings.think_budget.map(|tokens| tokens as usize));
    guide.set_budget(budget).map_err(|error| {
        let GuideError::BudgetTooSmall { budget, needed } = error else {
            return Fault::new(FaultKind::Budget, error.to_string());
        };
        let message = if request.settings.max_tokens == Some(budget as u32) {
            format!(
                "the limit of {budget} tokens is too small: a valid output needs {needed}\n\
                 help: raise it, or switch the budget off (--no-budget, or \"budget\": false) to get a cut output"
            )
        } else {
            format!(
                "the prompt leaves {budget} tokens of the context, and a valid output needs {needed}\n\
                 help: shorten the prompt, or start with a larger -c"
            )
        };
        Fault::new(FaultKind::Budget, message)
    })?;
    Ok(guide)
}

#[cfg(test)]
mod tests {
    use railmask_engine::Vocabulary;
    use railmask_protocol::{Calls, Tool};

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
        let tools = vec![Tool { name: "f".into(), description: None, parameters: schema.clone() }];
        let with_tools = Composition { thinking: None, calls: Some(Calls { tools, required: true, parallel: false }) };
        let with_schema = Request { constraint: Some(Source::Schema(schema)), ..Request::default() };
        for key in [runner.key(&with_schema, &Composition::default()), runner.key(&Request::default(), &with_tools)] {
            assert!(runner.compile(&key, &AtomicBool::new(false)).is_ok());
            assert!(runner.compile(&key, &AtomicBool::new(true)).is_err());
        }
    }
}
