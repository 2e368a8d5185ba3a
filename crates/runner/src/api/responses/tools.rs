//! The tools of a response. Chat templates know no namespaces, so a tool in one is shown as `NAMESPACE__NAME`.

use std::collections::HashMap;

use indexmap::IndexMap;
use railmask_protocol::{Chat, Tool};

use crate::api::{BadField, Fields, Warnings, tools};
use crate::runner::validate::{MAX_TOOL_NAME_BYTES, MAX_TOOLS};

/// The name under which the model sees a search for tools that the client runs.
pub(super) const TOOL_SEARCH: &str = "tool_search";
/// The namespace that OpenAI's models give to tools that are in none.
const DEFAULT_NAMESPACE: &str = "functions";

/// Which item a call to a tool makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolKind {
    Function,
    Custom,
    Search,
}

/// A tool as the client knows it.
#[derive(PartialEq, Eq)]
pub struct ToolName {
    pub kind: ToolKind,
    pub namespace: Option<String>,
    pub name: String,
}

/// The tools as the client knows them, by the names that the model sees.
pub type ToolNames = HashMap<String, ToolName>;

/// Collects the tools of a request.
#[derive(Default)]
pub(super) struct Tools {
    all: IndexMap<String, (Tool, ToolName)>,
    built_in: Vec<BadField>,
}

impl Tools {
    /// Adds a list of tools, and returns the names that the model sees. A tool that an earlier list had is replaced.
    pub fn add(&mut self, list: Vec<Fields>) -> Result<Vec<String>, BadField> {
        let mut names = Vec::new();
        for mut tool in list {
            if tool.peek("type") != Some("\"namespace\"") {
                self.add_one(tool, None, &mut None, &mut names)?;
                continue;
            }
            let (namespace, mut about): (String, _) = (tool.require("name")?, tool.take("description")?);
            if namespace.len() > MAX_TOOL_NAME_BYTES {
                return Err(tool.bad("name", format_args!("may have at most {MAX_TOOL_NAME_BYTES} bytes")));
            }
            for member in tool.objects("tools")? {
                self.add_one(member, Some(&namespace), &mut about, &mut names)?;
            }
        }
        Ok(names)
    }

    /// These tools, and after them those `inherited` from earlier responses that have other names.
    pub fn over(mut self, inherited: Self) -> Self {
        for (name, tool) in inherited.all {
            self.all.entry(name).or_insert(tool);
        }
        self.built_in.extend(inherited.built_in);
        self
    }

    /// `about` is the description of the namespace. The model reads it once, ahead of the first tool's own.
    fn add_one(
        &mut self,
        mut fields: Fields,
        namespace: Option<&str>,
        about: &mut Option<String>,
        names: &mut Vec<String>,
    ) -> Result<(), BadField> {
        let (kind, name): (_, String) = match fields.require::<String>("type")?.as_str() {
            "function" => (ToolKind::Function, fields.require("name")?),
            "custom" => (ToolKind::Custom, fields.require("name")?),
            "tool_search" if fields.peek("execution") == Some("\"client\"") => (ToolKind::Search, TOOL_SEARCH.into()),
            other => {
                self.built_in.push(tools::built_in(&fields, other));
                return Ok(());
            }
        };
        let flat = flatten(namespace, &name);
        let mut tool = match kind {
            ToolKind::Custom => tools::custom(&mut fields, flat.clone())?,
            ToolKind::Function | ToolKind::Search => tools::function(&mut fields, flat.clone(), "parameters")?,
        };
        if let Some(about) = about.take().filter(|about| !about.is_empty()) {
            tool.description = Some(format!("{about}\n\n{}", tool.description.unwrap_or_default()).trim_end().into());
        }
        let known = ToolName { kind, namespace: namespace.map(str::to_owned), name };
        if names.contains(&flat) || self.all.get(&flat).is_some_and(|(_, earlier)| earlier.name != known.name) {
            return Err(fields.bad("name", format_args!("makes two tools that are named {flat:?}")));
        }
        self.all.insert(flat.clone(), (tool, known));
        if self.all.len() > MAX_TOOLS {
            return Err(
                fields.bad("name", format_args!("is one tool too many: there may be at most {MAX_TOOLS} tools"))
            );
        }
        names.push(flat);
        Ok(())
    }

    /// Gives `chat` the tools, and the choice among them that `body` makes.
    pub fn finish(self, body: &mut Fields, chat: &mut Chat, warnings: &mut Warnings) -> Result<ToolNames, BadField> {
        let names;
        (chat.tools, names) = self.all.into_iter().map(|(flat, (tool, known))| (tool, (flat, known))).unzip();
        tools::leave_out(self.built_in, chat, warnings)?;
        tools::openai_choice(body, chat, |mut choice| match choice.require::<String>("type")?.as_str() {
            "function" | "custom" => flat_name(&mut choice),
            "tool_search" => Ok(TOOL_SEARCH.into()),
            other => Err(tools::built_in(&choice, other)),
        })?;
        Ok(names)
    }
}

/// The name that the model sees for the tool that a call or a choice refers to.
pub(super) fn flat_name(fields: &mut Fields) -> Result<String, BadField> {
    Ok(flatten(fields.take::<String>("namespace")?.as_deref(), &fields.require::<String>("name")?))
}

fn flatten(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some(DEFAULT_NAMESPACE) => name.to_owned(),
        Some(namespace) => format!("{}__{name}", namespace.trim_end_matches('_')),
    }
}
