//! The arguments for speculative decoding.

use std::path::{Path, PathBuf};

use super::Failure;
use crate::device::Placement;
use crate::hub;
use crate::model::{Decoder, Model};
use crate::runner::{DraftModel, Drafting};

#[derive(clap::Args)]
pub(super) struct DraftArgs {
    /// A smaller model of the same family, named as --model is, whose guesses the model verifies. Also -md
    #[arg(long, alias = "model-draft", value_name = "MODEL")]
    draft_model: Option<String>,
    /// Turn speculative decoding off: guess no tokens from the prompt or the constraint
    #[arg(long, conflicts_with = "draft_model")]
    no_drafts: bool,
}

impl DraftArgs {
    /// The draft model's name and file, which is fetched if need be.
    pub fn resolve(&self) -> Result<Option<(&str, PathBuf)>, Failure> {
        self.draft_model.as_deref().map(|name| Ok((name, hub::resolve(name)?))).transpose()
    }

    /// Where drafts come from. The draft model, if there is one, is loaded like the main one in `placement`.
    pub fn load(
        &self,
        draft_model: Option<(&str, PathBuf)>,
        placement: &Placement,
        main: (&Model, &dyn Decoder),
    ) -> Result<Drafting, Failure> {
        let Some((name, path)) = draft_model else {
            return Ok(if self.no_drafts { Drafting::Off } else { Drafting::Lookup });
        };
        let placement = placement.beside(&path, (path != Path::new(name)).then(|| name.into()), main.0.info.context);
        let draft =
            placement.open(&mut |warning| tracing::warn!("the draft model: {warning}")).map_err(Failure::model)?;
        let place = format!("{} on {}", draft.0.info.name, draft.0.info.device);
        let draft = DraftModel::new(main, draft).map_err(Failure::input)?;
        tracing::info!("drafts by {place}");
        Ok(Drafting::Model(Box::new(draft)))
    }
}
