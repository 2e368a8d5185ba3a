//! Validates a request, renders its prompt and compiles its constraint, before its first token and off the model's
//! thread.

use std::sync::{Arc, Mutex};

use railmask_chat::{RenderedPrompt, ReplyParser, TextStream};
use railmask_engine::{Constraint, Guide, GuideError, TokenId};
use railmask_protocol::{Composition, Fault, FaultKind, Header, Prompt, Request};

use super::draft_first::FirstDraft;
use super::prompt::FittedPrompt;
use super::{Runner, blocking, validate};

/// The highest default temperature for a constrained answer. `docs/right-answers.md` has what it buys.
const ANSWER_TEMPERATURE: f32 = 0.2;

/// A request that has been accepted. Any number of outputs can start from it.
pub struct PreparedRequest {
    /// The request, with its seed and the runner's defaults filled in.
    pub request: Arc<Request>,
    /// The prompt's tokens.
    pub prompt: Vec<TokenId>,
    /// The lengths of the prompt's prefixes that the conversation's next prompt is expected to keep.
    pub(super) branch_points: Vec<usize>,
    /// The description of the constraint that was put into the prompt.
    pub(super) description: Option<String>,
    /// The most tokens of an output.
    pub limit: usize,
    /// How an output is written, whether or not that is enforced.
    pub composition: Composition,
    /// A parser at the start of an output.
    pub(super) parser: ReplyParser,
    /// The draft, if the request asked for one first.
    pub draft: Option<FirstDraft>,
    pub answer: Option<Constraint>,
    constraint_warnings: Vec<String>,
    /// What is probably a mistake in the request, its constraint and its tools aside.
    pub request_warnings: Vec<String>,
    /// A guide at the start of the output, with its budgets set. Each sequence clones it.
    guide: Option<Mutex<Guide>>,
}

impl PreparedRequest {
    /// The header of a trace of this request.
    pub fn header(&self, runner: &Runner) -> Header {
        Header {
            model: runner.model.info.clone(),
            request: Request::clone(&self.request),
            composition: if self.guide.is_some() { self.composition.clone() } else { Composition::default() },
            prompt: runner.model.detokenize(&self.prompt),
            added_to_prompt: self.description.clone(),
            prompt_tokens: self.prompt.len() as u32,
            token_limit: self.limit as u32,
            warnings: self.warnings().cloned().collect(),
            ..Header::default()
        }
    }

    /// What is probably a mistake in the request, its constraint or its tools.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.constraint_warnings.iter().chain(&self.request_warnings)
    }

    /// Turns the bytes of an output of this request into text, up to a stop string.
    pub(super) fn text_stream(&self) -> TextStream {
        let stops = if self.has_free_text() { self.request.settings.stop.as_slice() } else { &[] };
        let has_markers = self.composition.calls.is_some() || self.composition.wrapper.is_some();
        TextStream::new(stops, has_markers.then(|| self.parser())).without(self.composition.lead_in.clone())
    }

    /// Whether a reply can have text that is neither a constrained answer nor a call.
    pub(super) fn has_free_text(&self) -> bool {
        self.answer.is_none() && self.composition.calls.as_ref().is_none_or(|calls| !calls.required)
    }

    /// Whether the request has a constraint or tools.
    pub fn is_constrained(&self) -> bool {
        self.answer.is_some() || self.composition.calls.is_some()
    }

    /// How many particles an output has. Without a constraint they would all weigh the same.
    pub(super) fn particles(&self) -> usize {
        self.request.settings.particles.filter(|_| self.is_constrained()).unwrap_or(1) as usize
    }

    /// What the request asks for in vain, because it has particles or because it cannot have them.
    fn particle_warning(&self) -> Option<&'static str> {
        let settings = &self.request.settings;
        if self.particles() == 1 {
            (settings.particles > Some(1)).then_some("particles has no effect without a constraint or tools")
        } else {
            settings.score_options.unwrap_or(settings.confidence).then_some("with particles, options are not scored")
        }
    }

    /// Takes an output of this request apart into reasoning, content and calls.
    pub fn parser(&self) -> ReplyParser {
        self.parser.clone()
    }

    /// Whether a special token of this name is a part of a marker that the parser looks for.
    pub(super) fn is_marker(&self, name: &[u8]) -> bool {
        let Composition { thinking, wrapper, .. } = &self.composition;
        let thinking = thinking.iter().flat_map(|think| think.open.iter().chain([&think.close]));
        let mut markers = thinking.chain(wrapper.iter().flat_map(|wrapper| [&wrapper.open, &wrapper.close]));
        str::from_utf8(name).is_ok_and(|name| markers.any(|marker| marker.contains(name)))
    }

    pub fn guide(&self) -> Option<Guide> {
        self.guide.as_ref().map(|guide| crate::lock(guide).clone())
    }
}

impl Runner {
    /// Checks a request, renders its prompt and compiles its constraint. If it asks for a draft first, that is written
    /// too, so the caller is to hold a permit.
    ///
    /// If the future is dropped, a schema that is being compiled is given up, and no other stage is begun.
    pub async fn prepare(self: &Arc<Self>, request: Request) -> Result<Arc<PreparedRequest>, Fault> {
        let prepared = self.prepare_with(request, true).await?;
        Ok(Arc::new(if prepared.request.settings.draft_first { self.draft_first(prepared).await? } else { prepared }))
    }

    /// Prepares a request whose constraint is described in the prompt, and not enforced.
    pub async fn prepare_unconstrained(self: &Arc<Self>, mut request: Request) -> Result<Arc<PreparedRequest>, Fault> {
        if !request.shows_constraint() {
            request.settings.schema_in_prompt = Some(true);
        }
        self.prepare_with(request, false).await.map(Arc::new)
    }

    /// Prepares one output's request, with no draft. Unless `enforce` is set, its constraint is only described.
    pub(super) async fn prepare_with(
        self: &Arc<Self>,
        mut request: Request,
        enforce: bool,
    ) -> Result<PreparedRequest, Fault> {
        validate::request(&request, self.model.vocabulary.len())?;
        let wants_answer_temperature = request.constraint.is_some() && request.settings.temperature.is_none();
        self.fill_defaults(&mut request);
        let mut request = Arc::new(request);
        let (runner, shared) = (Arc::clone(self), Arc::clone(&request));
        let FittedPrompt {
            rendered: RenderedPrompt { tokens: mut prompt, thinking, .. },
            branch_points,
            description,
            limit,
            warning,
        } = blocking(move || runner.prompt(&shared)).await?;
        // Reasoning repeats itself at a low temperature, so a reply that may have any keeps the model's.
        if wants_answer_temperature && thinking.is_none() {
            let temperature = self.model.info.sampling.temperature.min(ANSWER_TEMPERATURE);
            Arc::make_mut(&mut request).settings.temperature = Some(temperature);
        }
        if !enforce {
            Arc::make_mut(&mut request).constraint = None;
        }

        let mut composition = match (&request.prompt, &self.template) {
            (Prompt::Chat(chat), Ok(template)) => template.composition(chat, thinking),
            _ => Composition::default(),
        };
        let constrained = request.constraint.is_some() || composition.calls.is_some();
        let (mut guide, mut answer, mut sources, mut constraint_warnings) = (None, None, Vec::new(), Vec::new());
        if constrained || (composition.thinking.is_some() && request.settings.think_budget.is_some()) {
            let mut compiled = self.compile(&request, &composition).await?;
            if let Some(lead_in) = self.lead_in(&request, &prompt, &compiled, limit).await? {
                prompt.truncate(prompt.len() - usize::from(!lead_in.healed.is_empty()));
                composition.lead_in = Some(lead_in);
                compiled = self.compile(&request, &composition).await?;
            }
            self.warm(&compiled);
            let (shared, budget) = (Arc::clone(&request), constrained && request.settings.budget);
            guide = Some(blocking(move || with_budgets(compiled.guide, &shared, budget.then_some(limit))).await?);
            (answer, sources, constraint_warnings) = (compiled.answer, compiled.sources, compiled.warnings);
        }
        let parser = ReplyParser::new(composition.clone(), answer.as_ref(), &request.style, sources);
        let mut request = Arc::unwrap_or_clone(request);
        request.settings.schema_in_prompt.get_or_insert(description.is_some());
        if composition.lead_in.is_some() {
            request.settings.token_healing = Some(true);
        }
        let mut prepared = PreparedRequest {
            request: Arc::new(request),
            prompt,
            branch_points,
            description,
            limit,
            composition,
            parser,
            draft: None,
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
        let scored = prepared.request.constraint.as_ref().filter(|_| prepared.request.scores_options());
        prepared.request_warnings.extend(scored.and_then(railmask_decode::options::warning));
        prepared.request_warnings.extend(prepared.particle_warning().map(String::from));
        Ok(prepared)
    }

    pub(super) fn fill_defaults(&self, request: &mut Request) {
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
}

fn with_budgets(mut guide: Guide, request: &Request, budget: Option<usize>) -> Result<Guide, Fault> {
    guide.set_think_budget(request.settings.think_budget.map(|tokens| tokens as usize));
    guide.set_budget(budget).map_err(|error| {
        let (budget, needed) = match error {
            GuideError::BudgetTooSmall { budget, needed } => (budget, needed),
            GuideError::Memory { error } => return super::compile::fault("the constraint's shortest output", &error),
            other => return Fault::new(FaultKind::Budget, other.to_string()),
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
