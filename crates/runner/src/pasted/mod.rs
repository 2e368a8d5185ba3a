//! A request and its reply, copied from another server: read (`request`, `reply`), diagnosed (`findings`), and made
//! ready to replay.

mod findings;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use railmask_engine::{CompileError, Compiler, ConstraintSpec, Source, Style};
use railmask_protocol::{Composition, Message, Prompt, Report, Request};

use crate::api::BadField;
pub use findings::Diagnosis;
use reply::Reply;

pub struct Pasted {
    /// The request as the other server had it; of a body with several prompts, the first.
    pub request: Request,
    reply: Reply,
}

impl Pasted {
    /// `output` is the output itself, or the text of the whole reply.
    pub fn parse(body: &str, output: &str) -> Result<Self, BadField> {
        let named =
            |what: &'static str| move |bad: BadField| BadField { message: format!("{what}: {}", bad.message), ..bad };
        let request = request::parse(body).map_err(named("the request"))?;
        let reply = Reply::parse(output, &request).map_err(named("the reply"))?;
        Ok(Self { request, reply })
    }

    pub fn is_constrained(&self) -> bool {
        self.request.constraint.is_some()
            || matches!(&self.request.prompt, Prompt::Chat(chat) if !chat.tools.is_empty())
    }

    pub fn diagnose(&self, compiler: &Compiler) -> Result<Diagnosis, CompileError> {
        let compile = |source: &Source| compiler.compile(&ConstraintSpec::new(source.clone(), Style::exact()));
        findings::diagnose(&self.request, &self.reply, &compile)
    }

    /// The request under which this runner's model reads the output.
    pub fn request_to_replay(&self) -> Request {
        let (mut request, message) = (self.request.clone(), &self.reply.message);
        let settings = &mut request.settings;
        // The other server had no budget, and its tokens may have been longer than this model's.
        (settings.budget, settings.max_tokens, settings.think_budget) = (false, None, None);
        // Nor did it describe the constraint to its model, unless the request says so.
        settings.schema_in_prompt.get_or_insert(false);
        (settings.draft_first, settings.token_healing) = (false, Some(false));
        if message.reasoning.is_some() {
            settings.think = Some(true);
        } else if !message.content.contains("</think>") {
            settings.think = Some(false);
        }
        request
    }

    /// The output as this model would have written it, and the report with its offsets into that text.
    pub fn to_replay(&self, diagnosis: Diagnosis, composition: &Composition) -> (String, Report) {
        let Diagnosis { mut report, kept, .. } = diagnosis;
        let message =
            Message { content: self.reply.message.content[kept.clone()].into(), ..self.reply.message.clone() };
        let text = railmask_chat::write_reply(&message, composition);
        let start = text.rfind(&message.content);
        for finding in &mut report.findings {
            finding.offset =
                finding.offset.zip(start).map(|(at, start)| start + at.clamp(kept.start, kept.end) - kept.start);
        }
        (text, report)
    }
}
