//! A site in memory: the page, and what a teacher adds to it. All of it is checked before anything is written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use railmask_protocol::site::{CATALOGUE, Catalogue, Example, ListedLesson, ListedVocabulary, Recording, proofread};
use railmask_protocol::{Prompt, Trace};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::model;
use crate::cli::terminal::printable;
use crate::cli::{Failure, input, vocabulary_args};
use crate::page::{self, Files};

/// The characters of a prompt that an example's tile shows.
const SUMMARY_LENGTH: usize = 120;
const ID_LENGTH: usize = 60;
/// How the name of the folder starts that has what runs a model.
const RUNTIME: &str = "runtime-";
/// The files that `web/offline.js` keeps a copy of.
const OFFLINE_LIST: &str = "offline.json";

pub(super) struct Site {
    files: Files,
    catalogue: Catalogue,
    /// The name of each added trace, and the hash of its vocabulary.
    recorded_with: Vec<(String, String)>,
    /// For each added example whose name a built-in one has: that name, and the id that it got.
    renamed: BTreeMap<String, String>,
    /// The name of each added lesson, and of a vocabulary that it needs.
    needed: Vec<(String, String)>,
}

impl Site {
    /// The page as the runner serves it.
    pub fn new() -> Result<Self, Failure> {
        let unusable = |cause: &str| {
            Failure::Input(format!(
                "this railmask has no playground to export: {cause}\nhelp: `make build`, in a checkout, builds both"
            ))
        };
        let files = page::contents().map_err(|cause| unusable(&cause))?;
        let catalogue = files.get(CATALOGUE).and_then(|file| serde_json::from_slice(file).ok());
        let catalogue = catalogue.ok_or_else(|| unusable(&format!("its page has no {CATALOGUE}")))?;
        let (recorded_with, renamed, needed) = Default::default();
        Ok(Self { files, catalogue: Catalogue { exported: true, ..catalogue }, recorded_with, renamed, needed })
    }

    /// Adds examples, in front of the built-in ones.
    pub fn add_traces(&mut self, paths: &[PathBuf]) -> Result<(), Failure> {
        for (place, path) in paths.iter().enumerate() {
            let trace = self.read_trace(path).map_err(Failure::Input)?;
            let title = stem(path, &[".json", ".trace"]);
            let id = self.unused_id(&title, Example::file);
            let wanted = id_of(&title);
            if wanted != id {
                tracing::warn!("there is an example {wanted:?} already, so {} is #example={id}", input::name(path));
            }
            if self.catalogue.examples[place..].iter().any(|built_in| built_in.id == wanted) {
                self.renamed.entry(wanted).or_insert(id.clone());
            }
            self.files.insert(Example::file(&id), json(&trace));
            self.catalogue.examples.insert(place, Example { id, title, summary: summary(&trace), tests: Vec::new() });
        }
        Ok(())
    }

    fn read_trace(&mut self, path: &Path) -> Result<Trace, String> {
        let text = input::read_text(path).map_err(|failure| match failure {
            Failure::Input(message) => message,
            _ => format!("cannot read {}", input::name(path)),
        })?;
        let trace = Trace::from_json(&text).map_err(|error| format!("{}: {error}", input::name(path)))?;
        self.recorded_with.push((input::name(path), trace.header.model.vocabulary_hash.clone()));
        Ok(trace)
    }

    /// Adds a lesson, with the traces that it names.
    pub fn add_lesson(&mut self, path: &Path) -> Result<(), Failure> {
        let id = self.unused_id(&stem(path, &[".json", ".lesson"]), ListedLesson::file);
        let mut copies = BTreeMap::new();
        let lesson = proofread(&input::read_text(path)?, |recording| match recording {
            Recording::Example(id) => self.example(self.renamed.get(id).map_or(id, String::as_str)),
            Recording::File(file) => {
                let trace = self.read_trace(&path.parent().unwrap_or(path).join(file))?;
                // No id has a dot, so this name is free.
                let name = format!("{id}.{}.trace.json", copies.len() + 1);
                self.files.insert(ListedLesson::beside(copies.entry(file.to_owned()).or_insert(name)), json(&trace));
                Ok(trace)
            }
        });
        let mut lesson = lesson.map_err(|error| {
            Failure::Input(format!(
                "{}:{}:{}: {}",
                input::name(path),
                error.line,
                error.column,
                printable(&error.message)
            ))
        })?;
        for stage in lesson.steps.iter_mut().filter_map(|step| step.show.as_mut()) {
            stage.trace = stage.trace.take().map(|file| copies[&file].clone());
            // In a teacher's lesson, the name of one of their traces means that trace.
            stage.example = stage.example.take().map(|id| self.renamed.get(&id).cloned().unwrap_or(id));
            self.needed.extend(stage.vocabulary.clone().map(|vocabulary| (input::name(path), vocabulary)));
        }
        self.files.insert(ListedLesson::file(&id), json(&lesson));
        self.catalogue.lessons.push(ListedLesson { id, title: lesson.title, summary: lesson.summary });
        Ok(())
    }

    fn example(&self, id: &str) -> Result<Trace, String> {
        let file = self.files.get(&Example::file(id)).ok_or_else(|| {
            let ids: Vec<_> = self.catalogue.examples.iter().map(|example| example.id.as_str()).collect();
            format!("there is no example {id:?}; there are {}", ids.join(", "))
        })?;
        serde_json::from_slice(file).map_err(|error| error.to_string())
    }

    /// Adds a vocabulary, unless the site has one with the same tokens. Of a model, only the header is taken.
    pub fn add_vocabulary(&mut self, path: &Path, mut name: String) -> Result<(), Failure> {
        let (bytes, vocabulary) = vocabulary_args::read(path)?;
        let hash = format!("{:016x}", vocabulary.fingerprint());
        let listed = &self.catalogue.vocabularies;
        if listed.iter().any(|listed| listed.hash == hash) {
            return Ok(());
        }
        if listed.iter().any(|listed| listed.name == name) {
            name = format!("{name} ({})", listed.len() + 1);
        }
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let packed = packer.write_all(&bytes).and_then(|()| packer.finish()).map_err(Failure::input)?;
        let (tokens, end_tokens) = (vocabulary.len(), vocabulary.end_tokens().to_vec());
        let listed = ListedVocabulary { name, hash, tokens, end_tokens, bytes: packed.len() };
        self.files.insert(listed.file(), packed.into());
        self.catalogue.vocabularies.push(listed);
        Ok(())
    }

    /// Adds a model that the user named as `given`, and its vocabulary.
    pub fn add_model(&mut self, given: &str, path: &Path) -> Result<(), Failure> {
        if !self.files.keys().any(|name| name.starts_with(RUNTIME)) {
            let cause = "this railmask was built without Emscripten, so its page cannot run a model";
            return Err(Failure::Input(format!("{cause}\nhelp: `make build`, in a checkout, installs it")));
        }
        let listed = model::add(&mut self.files, given, path)?;
        self.add_vocabulary(path, listed.name.clone())?;
        self.catalogue.models.retain(|other| other.parts != listed.parts);
        self.catalogue.models.push(listed);
        Ok(())
    }

    /// Fails if a lesson names a vocabulary that the site lacks.
    pub fn check_needs(&self) -> Result<(), Failure> {
        let names = Vec::from_iter(self.catalogue.vocabularies.iter().map(|listed| listed.name.as_str()));
        let Some((lesson, name)) = self.needed.iter().find(|(_, name)| !names.contains(&name.as_str())) else {
            return Ok(());
        };
        Err(Failure::Input(format!(
            "{lesson} needs the vocabulary {name:?}, and the site has {names:?}\nhelp: add it with --vocab"
        )))
    }

    /// A warning for each added trace whose vocabulary the site lacks.
    pub fn missing_vocabularies(&self) -> Vec<String> {
        let lacks = |hash: &String| self.catalogue.vocabularies.iter().all(|listed| listed.hash != *hash);
        let traces: BTreeMap<_, _> = self.recorded_with.iter().filter(|(_, hash)| lacks(hash)).cloned().collect();
        let warn = |name: &String| {
            format!("{name} opens, but its masks will be another vocabulary's\nhelp: add its model with --vocab")
        };
        traces.keys().map(warn).collect()
    }

    pub fn summary(&self) -> String {
        let Catalogue { examples, lessons, vocabularies, models, .. } = &self.catalogue;
        let names: Vec<_> = vocabularies.iter().map(|listed| printable(&listed.name)).collect();
        let models = String::from_iter(models.iter().map(|listed| format!("the model {}, ", printable(&listed.name))));
        let (examples, lessons) = (examples.len(), lessons.len());
        format!("{models}{examples} examples, {lessons} lessons and the vocabulary of {}", names.join(", "))
    }

    pub fn into_files(mut self) -> Files {
        self.files.insert(CATALOGUE.into(), json(&self.catalogue));
        // A model and its runtime are downloaded only on a click.
        let is_kept = |name: &str| !name.starts_with(RUNTIME) && !name.starts_with(model::FOLDER);
        let (names, contents): (Vec<_>, Vec<_>) = self.files.iter().filter(|(name, _)| is_kept(name)).unzip();
        let hash = contents.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        let list = json(&serde_json::json!({"version": format!("{hash:x}"), "files": names}));
        self.files.insert(OFFLINE_LIST.into(), list);
        self.files
    }

    fn unused_id(&self, title: &str, file: fn(&str) -> String) -> String {
        let base = id_of(title);
        let mut id = base.clone();
        for number in 2.. {
            if !self.files.contains_key(&file(&id)) {
                break;
            }
            id = format!("{base}-{number}");
        }
        id
    }
}

/// A name for addresses and files, from ASCII letters, digits and hyphens alone.
fn id_of(title: &str) -> String {
    let ascii = deunicode::deunicode(title).to_ascii_lowercase();
    let words: Vec<_> = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut id = if words.is_empty() { "added".into() } else { words.join("-") };
    id.truncate(ID_LENGTH);
    id
}

fn json(value: &impl Serialize) -> Cow<'static, [u8]> {
    serde_json::to_vec(value).unwrap_or_default().into()
}

/// A file's name without `.gz` and then these endings.
fn stem(path: &Path, endings: &[&str]) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".gz"].iter().chain(endings).fold(&*name, |name, ending| name.strip_suffix(ending).unwrap_or(name)).into()
}

/// `llama3.tokenizer.json` and `llama3/tokenizer.json` are both `llama3`.
pub(super) fn vocabulary_name(path: &Path) -> String {
    let name = stem(path, &[".json", ".gguf", ".tokenizer", ".vocab"]);
    let folder = path.parent().and_then(Path::file_name).filter(|_| name == "tokenizer");
    folder.map_or(name, |folder| folder.to_string_lossy().into())
}

/// The start of what the model was asked.
fn summary(trace: &Trace) -> String {
    let prompt = match &trace.header.request.prompt {
        Prompt::Chat(chat) => chat.messages.last().map_or("", |message| &message.content),
        Prompt::Raw(text) => text,
        Prompt::Tokens(_) => &trace.header.prompt,
    };
    match prompt.char_indices().nth(SUMMARY_LENGTH) {
        Some((end, _)) => format!("{}…", &prompt[..end]),
        None => prompt.into(),
    }
}
