//! The flags that say whether a prompt describes its constraint.

#[derive(clap::Args)]
pub(super) struct DescriptionArgs {
    /// Describe any constraint in any prompt [default: a schema or a choice, in a chat that does not hold it already]
    #[arg(long, overrides_with = "no_schema_in_prompt")]
    schema_in_prompt: bool,
    /// Add nothing about the constraint to the prompt
    #[arg(long)]
    no_schema_in_prompt: bool,
}

impl DescriptionArgs {
    pub fn setting(&self) -> Option<bool> {
        (self.schema_in_prompt || self.no_schema_in_prompt).then_some(self.schema_in_prompt)
    }
}
