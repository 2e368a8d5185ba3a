//! A model's chat template, with its errors as the faults that a client is sent.

use railmask_chat::{ChatTemplate, RenderedPrompt};
use railmask_protocol::{Chat, Fault, FaultKind};

use super::Model;

impl Model {
    /// Compiles the model's chat template. The error is meant for whoever sends the model a conversation.
    pub fn compile_template(&self) -> Result<ChatTemplate, Fault> {
        let unusable = |what: &str| {
            let help =
                "give it a raw prompt (--raw, or /v1/completions), or a Jinja template with --chat-template FILE";
            Fault::new(FaultKind::Request, format!("{} {what}\nhelp: {help}", self.info.name))
        };
        let source = self.template.as_deref().ok_or_else(|| unusable("has no chat template"))?;
        let compile = |source| ChatTemplate::new(source, &self.vocabulary, self.bos, self.eos);
        let template =
            compile(source).map_err(|error| unusable(&format!("has a chat template that cannot be used: {error}")))?;
        Ok(match self.tool_template.as_deref().map(compile) {
            Some(Ok(for_tools)) => template.with_tool_use(for_tools),
            Some(Err(error)) => {
                tracing::warn!(
                    "the tool_use template of {} cannot be used, so its main one is: {error}",
                    self.info.name
                );
                template
            }
            None => template,
        })
    }

    /// [`ChatTemplate::render`] with this model's tokenizer, and with BOS first if the model wants it.
    pub fn render_chat(
        &self,
        template: &ChatTemplate,
        chat: &Chat,
        description: Option<&str>,
        think: Option<bool>,
    ) -> Result<RenderedPrompt, Fault> {
        let rendered = template.render(&*self.tokenizer, chat, description, think);
        let rendered = rendered.map_err(|error| Fault::new(FaultKind::Request, error.to_string()))?;
        Ok(RenderedPrompt { tokens: self.with_bos(rendered.tokens), ..rendered })
    }
}
