//! What went wrong in a trace, in plain words, and what to try.
//!
//! Nearly every finding rests on one kind of evidence: a step where the model put real weight on a token that was
//! masked. [`moments`] picks those steps, the engine says why each token was masked, and [`diagnose`] sorts the
//! reasons.

use railmask_engine::{Location, Source, StyleOption, Whitespace};
use railmask_protocol::{FaultKind, FinishReason, ReplyFinding, Request, Step, StepKind};

use crate::inspector::{Moment, Reason};
use crate::json::compact_json;
use crate::paths::Branch;
use crate::text::{counted, percent, quoted, sentence, visible};

/// A masked token counts as wanted if it was the model's first choice, or at least this likely.
const WANTED: f32 = 0.2;
/// The mask has fought the model where it removed more than this.
const FOUGHT: f32 = 0.9;
const MAX_MOMENTS: usize = 500;

/// One thing that went wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub title: String,
    /// What happened.
    pub evidence: String,
    /// What to try.
    pub advice: String,
    /// The step that shows it best.
    pub step: usize,
    /// The keyword that caused it.
    pub location: Option<Location>,
    pub fix: Option<Fix>,
}

/// A change that one click makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fix {
    SchemaInPrompt,
    Widen(StyleOption),
    BoundWhitespace,
    MaxTokens(u32),
    Budget,
}

impl Fix {
    /// What its button says.
    pub fn label(self) -> String {
        match self {
            Self::SchemaInPrompt => "Add it to the prompt".into(),
            Self::Widen(StyleOption::Whitespace) => "Allow any whitespace".into(),
            Self::Widen(StyleOption::KeyOrder) => "Allow any key order".into(),
            Self::Widen(StyleOption::ExtraKeys) => "Allow extra keys".into(),
            Self::Widen(_) => "Allow any spelling".into(),
            Self::BoundWhitespace => "Use bounded whitespace".into(),
            Self::MaxTokens(tokens) => format!("Allow {}", counted(tokens as usize, "token")),
            Self::Budget => "Finish within the limit".into(),
        }
    }

    pub fn apply(self, request: &mut Request) {
        match self {
            Self::SchemaInPrompt => request.settings.schema_in_prompt = Some(true),
            Self::Widen(option) => request.style = request.style.widened(option),
            Self::BoundWhitespace => request.style.whitespace = Whitespace::Bounded,
            Self::MaxTokens(tokens) => request.settings.max_tokens = Some(tokens),
            Self::Budget => request.settings.budget = true,
        }
    }

    /// Whether the request has it already.
    pub fn is_applied(self, request: &Request) -> bool {
        let mut fixed = request.clone();
        self.apply(&mut fixed);
        fixed == *request
    }
}

/// The masked tokens that the model wanted, in the order of their steps.
pub fn moments(branch: &Branch) -> Vec<Moment> {
    let (mut moments, mut offset) = (Vec::new(), 0);
    for (at, step) in branch.trace.steps.iter().enumerate() {
        for (rank, candidate) in step.odds.iter().flat_map(|odds| odds.before.iter().enumerate()) {
            let probability = candidate.logprob.exp();
            if candidate.masked && (rank == 0 || probability >= WANTED) {
                moments.push(Moment { step: at, offset, probe: branch.probe(&candidate.token), probability });
            }
        }
        offset += step.token.bytes.0.len();
    }
    if moments.len() > MAX_MOMENTS {
        let mut likeliest = Vec::from_iter(0..moments.len());
        crate::sort::sort_indices(&mut likeliest, &|a, b| moments[b].probability.total_cmp(&moments[a].probability));
        let mut indices = 0..;
        moments.retain(|_| indices.next().is_some_and(|index| likeliest[..MAX_MOMENTS].contains(&index)));
    }
    moments
}

/// The findings, the gravest first.
pub fn diagnose(branch: &Branch, explained: &[(Moment, Reason)]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(broken_logits(branch));
    if let Some(report) = &branch.trace.header.report {
        findings.extend(report.findings.iter().map(|finding| reported(branch, finding)));
        // The other findings suppose that a mask shaped the output.
        if !report.valid {
            return findings;
        }
    } else {
        findings.extend(out_of_tokens(branch));
    }
    findings.extend(fighting(branch));
    let mut seen = Vec::new();
    let mut explained: Vec<_> = explained.iter().collect();
    while let Some(likeliest) =
        (0..explained.len()).rev().max_by(|&a, &b| explained[a].0.probability.total_cmp(&explained[b].0.probability))
    {
        let (moment, reason) = explained.remove(likeliest);
        let Some((title, advice, fix)) = symptom(branch, moment, reason) else { continue };
        // Once for each keyword, at its clearest step: a model that is overruled is often overruled again for the same
        // cause.
        if !seen.contains(&(title, &reason.location)) {
            seen.push((title, &reason.location));
            let wanted = match moment.probe.ends {
                true => "to end the output".to_owned(),
                false => format!("“{}”", visible(&moment.probe.token.bytes.0)),
            };
            let evidence =
                format!("The model wanted {wanted} ({}). {}", percent(moment.probability), sentence(&reason.message));
            findings.push(Finding {
                title: title.into(),
                evidence,
                advice: advice.into(),
                step: moment.step,
                location: reason.location.clone(),
                fix,
            });
        }
    }
    findings
}

fn symptom(branch: &Branch, moment: &Moment, reason: &Reason) -> Option<(&'static str, &'static str, Option<Fix>)> {
    let widen = reason.option.map(Fix::Widen);
    let closing = moment.probe.token.bytes.0.get(reason.offset.saturating_sub(moment.offset)) == Some(&b'}');
    Some(match (reason.option, reason.keyword.as_deref()) {
        // The same option enforces the keywords that an older draft ignores, which have nothing to do with keys.
        (Some(StyleOption::ExtraKeys), _) if reason.message.contains("draft ignores") => (
            "A keyword that the schema's draft ignores masked what the model wanted",
            "It is enforced because its author will have meant it. Remove it if it was not meant.",
            widen,
        ),
        (Some(StyleOption::Whitespace), _) if branch.trace.header.request.style.whitespace == Whitespace::Bounded => (
            "Whitespace hit its cap",
            "The cap is what keeps a model from padding for ever. A model pads when what it wants to say is masked: look \
             at the steps just before.",
            None,
        ),
        (Some(StyleOption::Whitespace), _) => (
            "Whitespace hit its cap",
            "The model lays JSON out differently from this style, and an unusual layout can make its answers worse.",
            Some(Fix::BoundWhitespace),
        ),
        (Some(StyleOption::KeyOrder), _) => (
            "Key order held back a field that the model wanted",
            "Required keys come in the schema's order, so the model had to write another first. Reorder “properties”, or \
             free the order.",
            widen,
        ),
        (Some(StyleOption::ExtraKeys), _) => (
            "The model wanted a key that the schema does not declare",
            "Name the keys in the prompt, or rename yours to what the model expects.",
            widen,
        ),
        (_, Some("maxLength")) => (
            "A string was cut at maxLength",
            "The model cannot count characters, so the string stops in the middle. Ask for less in the prompt, or raise \
             maxLength.",
            None,
        ),
        (_, Some("minLength")) => (
            "A string was stretched to minLength",
            "The model had finished and had to go on, so what follows may be filler. Ask for more in the prompt, or \
             lower minLength.",
            None,
        ),
        (_, Some("maximum" | "exclusiveMaximum" | "minimum" | "exclusiveMinimum")) => (
            "A number was changed to fit its range",
            "The number in the output is not the one that the model meant. Widen the range, or let the field be null.",
            None,
        ),
        (_, Some("maxItems" | "maxProperties")) => (
            "A list or an object was cut at its greatest size",
            "The model had more to write, and that is lost. Ask for fewer in the prompt, or raise the bound.",
            None,
        ),
        (_, Some("minItems" | "minProperties")) => (
            "A list or an object was stretched to its least size",
            "The model had finished and had to go on, so what follows may be invented. Lower the bound.",
            None,
        ),
        (_, Some("required")) if closing => (
            "A required field forced the model to invent a value",
            "The model tried to close the object, so it may have nothing to put in this field. Make the field optional, \
             or let it be null.",
            None,
        ),
        _ => return None,
    })
}

/// What the runner found in another server's reply.
fn reported(branch: &Branch, finding: &ReplyFinding) -> Finding {
    // A finding about a call has no offset. It is where the replay met its first masked token.
    let rejected = branch.trace.end.as_ref().and_then(|end| end.fault.as_ref()?.step);
    Finding {
        title: quoted(&finding.title),
        evidence: quoted(&finding.evidence),
        advice: quoted(&finding.advice),
        step: match (finding.offset, rejected) {
            (None, Some(step)) => step as usize,
            (offset, _) => branch.step_at(offset.unwrap_or(usize::MAX)),
        },
        location: None,
        fix: None,
    }
}

fn broken_logits(branch: &Branch) -> Option<Finding> {
    let fault = branch.fault().filter(|fault| fault.kind == FaultKind::Logits)?;
    Some(Finding {
        title: "The logits were NaN or infinite".into(),
        evidence: sentence(&fault.message),
        advice: "The constraint is not at fault, and no masked token was written. “railmask doctor” tells a broken \
                 device from a broken model file."
            .into(),
        step: fault.step.map_or(branch.tip(), |step| step as usize),
        location: None,
        fix: None,
    })
}

fn out_of_tokens(branch: &Branch) -> Option<Finding> {
    let (header, end) = (&branch.trace.header, branch.trace.end.as_ref()?);
    let limit = counted(header.token_limit as usize, "token");
    let more = Some(Fix::MaxTokens(header.token_limit.saturating_mul(2)));
    if end.steered {
        // A think budget steers too, but only to write the marker that closes its block.
        let marker = header.composition.thinking.as_ref().map_or("", |thinking| &thinking.close);
        let closes_thinking = |step: &Step| marker.contains(&*String::from_utf8_lossy(&step.token.bytes.0));
        let steered =
            branch.trace.steps.iter().position(|step| step.kind == StepKind::Steered && !closes_thinking(step));
        return Some(Finding {
            title: "The budget closed the output".into(),
            evidence: format!("The limit was {limit}. From this step on, only a short way to the end still fitted."),
            advice: "The output is valid, but the model had more to say.".into(),
            step: steered.unwrap_or(branch.tip()),
            location: None,
            fix: more,
        });
    }
    let unguarded = header.request.constraint.is_some() && !header.request.settings.budget;
    // A replay also ends this way where its text does.
    (end.reason == FinishReason::Length && branch.tip() >= header.token_limit as usize).then(|| Finding {
        title: "The token limit cut the output".into(),
        evidence: format!("The output had not ended after {limit}."),
        advice: if unguarded { "With the budget on, it is closed in time, and valid." } else { "Raise the limit." }
            .into(),
        step: branch.tip(),
        location: None,
        fix: if unguarded { Some(Fix::Budget) } else { more },
    })
}

fn fighting(branch: &Branch) -> Option<Finding> {
    let header = &branch.trace.header;
    let was_described = header.request.settings.schema_in_prompt == Some(true);
    let source = header.request.constraint.as_ref().filter(|_| !was_described)?;
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let shown = |text: &str| squeezed(&header.prompt).contains(&squeezed(text));
    let in_prompt = match source {
        Source::Schema(schema) => shown(schema) || shown(&compact_json(schema)),
        Source::Regex(text) | Source::Grammar(text) | Source::StructuralTag(text) => shown(text),
        Source::Choice(options) => options.iter().all(|option| shown(option)),
        _ => header.prompt.to_lowercase().contains("json"),
    };
    let removed = branch.trace.steps.iter().map(|step| step.odds.as_ref().map_or(0.0, |odds| odds.removed));
    let fought: Vec<_> = removed.enumerate().filter(|&(_, removed)| removed > FOUGHT).map(|(at, _)| at).collect();
    // One surprise late in the output has a cause of its own. At the very start it means that the model expected prose.
    let first = *fought.first().filter(|&&first| !in_prompt && (first == 0 || fought.len() > 2))?;
    Some(Finding {
        title: match source {
            Source::Schema(_) => "The model was fighting the schema",
            _ => "The model was fighting the constraint",
        }
        .into(),
        evidence: format!(
            "The mask removed over 90% of the probability at {} of {}.",
            fought.len(),
            counted(branch.trace.steps.len(), "step")
        ),
        advice: "It is not in the prompt. A model never sees the mask, so it cannot plan for it.".into(),
        step: first,
        location: None,
        fix: Some(Fix::SchemaInPrompt),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::tests::recorded;

    fn fights(removed: &[f32], prompt: &str) -> bool {
        let mut branch = recorded(&removed.iter().map(|&removed| ("a", removed)).collect::<Vec<_>>());
        branch.trace.header.request.constraint = Some(Source::Schema("{\n  \"type\": \"string\"\n}".into()));
        branch.trace.header.prompt = prompt.into();
        diagnose(&branch, &[]).iter().any(|finding| finding.fix == Some(Fix::SchemaInPrompt))
    }

    #[test]
    fn a_fight_needs_a_surprised_model_and_a_prompt_without_the_schema() {
        assert!(fights(&[0.99, 0.0], "Write."));
        assert!(fights(&[0.0, 0.95, 0.95, 0.95], "Write."));
        assert!(!fights(&[0.0, 0.99], "Write."));
        assert!(!fights(&[0.99, 0.0], r#"Write {"type":"string"}."#));
    }
}
