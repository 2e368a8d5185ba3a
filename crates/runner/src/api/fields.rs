//! A JSON object whose members are taken one at a time.
//!
//! Each stays text until it is asked for. So an error names its field, what is left over can be seen, and a schema
//! reaches the engine as the client wrote it, with its order of keys and its exact numbers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use railmask_protocol::{Fault, FaultKind};
use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A field that cannot be used.
#[derive(Debug)]
pub struct BadField {
    /// The field's path; empty for the body as a whole.
    pub name: String,
    pub message: String,
}

impl From<BadField> for Fault {
    fn from(bad: BadField) -> Self {
        Self::new(FaultKind::Request, bad.message)
    }
}

pub struct Fields<'a> {
    /// The path of the object, with a dot after it.
    path: String,
    members: BTreeMap<String, &'a RawValue>,
}

impl<'a> Fields<'a> {
    pub fn parse(text: &'a str) -> Result<Self, BadField> {
        let bad = |error| BadField { name: String::new(), message: format!("this is not a JSON object: {error}") };
        let Members(members) = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(bad)?;
        Ok(Self { path: String::new(), members })
    }

    /// The path of a member from the top of the body.
    pub fn path_of(&self, name: &str) -> String {
        format!("{}{name}", self.path)
    }

    pub fn bad(&self, name: &str, what: impl Display) -> BadField {
        let name = self.path_of(name);
        BadField { message: format!("{name} {what}"), name }
    }

    /// The JSON text of a member. `null` counts as absent, here and below.
    pub fn text(&mut self, name: &str) -> Option<&'a str> {
        self.members.remove(name).map(RawValue::get).filter(|&text| text != "null")
    }

    /// Like [`Self::text`], but leaves the member in place.
    pub fn peek(&self, name: &str) -> Option<&'a str> {
        self.members.get(name).map(|value| value.get()).filter(|&text| text != "null")
    }

    /// `object`, the text that these fields were parsed from, with the JSON `value` for the member `name`. All else
    /// stays as it is written, and a new member comes last, so that lines and columns in it keep their meaning.
    pub fn with_member(&self, object: &str, name: &str, value: &str) -> String {
        if let Some(old) = self.members.get(name).map(|old| old.get()) {
            let start = old.as_ptr().addr() - object.as_ptr().addr();
            return [&object[..start], value, &object[start + old.len()..]].concat();
        }
        let open = object.trim_end().strip_suffix('}').unwrap_or(object).trim_end();
        format!("{open}{}\"{name}\": {value}}}", if open.ends_with('{') { "" } else { ", " })
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, BadField> {
        self.text(name).map(|text| self.read(name, text)).transpose()
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, BadField> {
        self.take(name)?.ok_or_else(|| self.bad(name, "is missing"))
    }

    /// Overwrites `place` if the member is there.
    pub fn update<T: DeserializeOwned>(&mut self, name: &str, place: &mut T) -> Result<(), BadField> {
        if let Some(value) = self.take(name)? {
            *place = value;
        }
        Ok(())
    }

    pub fn object(&mut self, name: &str) -> Result<Option<Self>, BadField> {
        self.text(name).map(|text| self.nested(name, text)).transpose()
    }

    pub fn require_object(&mut self, name: &str) -> Result<Self, BadField> {
        self.object(name)?.ok_or_else(|| self.bad(name, "is missing"))
    }

    /// A list of objects; empty if it is absent.
    pub fn objects(&mut self, name: &str) -> Result<Vec<Self>, BadField> {
        self.text(name).map_or(Ok(Vec::new()), |text| self.list(name, text))
    }

    /// A text, or a list of parts, which are joined by line breaks. `part` gives the text of each that has one.
    pub fn joined(
        &mut self,
        name: &str,
        part: impl FnMut(Self) -> Result<Option<String>, BadField>,
    ) -> Result<Option<String>, BadField> {
        match self.text(name) {
            Some(list) if list.starts_with('[') => {
                let parts = self.list(name, list)?.into_iter().map(part).filter_map(Result::transpose);
                Ok(Some(parts.collect::<Result<Vec<_>, _>>()?.join("\n")))
            }
            text => text.map(|text| self.read(name, text)).transpose(),
        }
    }

    /// The JSON of a member, or the string that it is.
    pub fn json_text(&mut self, name: &str) -> Result<Option<String>, BadField> {
        let Some(text) = self.text(name) else { return Ok(None) };
        Ok(Some(if text.starts_with('"') { self.read(name, text)? } else { text.to_owned() }))
    }

    /// `text`, the member `name`, as an object.
    pub fn nested(&self, name: &str, text: &'a str) -> Result<Self, BadField> {
        let Members(members) = self.read(name, text)?;
        Ok(Self { path: format!("{}{name}.", self.path), members })
    }

    /// `text`, the member `name`, as a list of objects.
    pub fn list(&self, name: &str, text: &'a str) -> Result<Vec<Self>, BadField> {
        let items: Vec<&RawValue> = self.read(name, text)?;
        items.iter().enumerate().map(|(index, item)| self.nested(&format!("{name}[{index}]"), item.get())).collect()
    }

    /// `text`, the member `name`, as a `T`.
    pub fn read<T: Deserialize<'a>>(&self, name: &str, text: &'a str) -> Result<T, BadField> {
        serde_json::from_str(text).map_err(|error| {
            // serde's line and column count from the start of the member, not of the body, so they are dropped.
            let message = error.to_string();
            self.bad(
                name,
                format_args!("is not valid: {}", message.rsplit_once(" at line ").map_or(&*message, |(m, _)| m)),
            )
        })
    }

    /// A whole number, also where it is written as `9.0`, as data frames write theirs.
    pub fn integer(&mut self, name: &str) -> Result<Option<i64>, BadField> {
        match self.take::<f64>(name)? {
            Some(number) if number.fract() != 0.0 => {
                Err(self.bad(name, format_args!("must be a whole number, not {number}")))
            }
            number => Ok(number.map(|number| number as i64)),
        }
    }

    /// The members that have not been taken and are not `null`, each with its JSON text, in the order of the source.
    pub fn in_order(&self) -> Vec<(&str, &'a str)> {
        let mut members = Vec::from_iter(self.names().filter_map(|name| Some((name, self.peek(name)?))));
        members.sort_by_key(|(_, text)| text.as_ptr());
        members
    }

    /// The names of the members that have not been taken.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str).filter(|name| self.peek(name).is_some())
    }

    /// The names of the members that have not been taken, except those that are `null`, `false` or empty.
    pub fn rest(&self) -> impl Iterator<Item = &str> {
        let says_nothing = |text: &str| ["null", "false", "\"\"", "[]"].contains(&text);
        self.members.iter().filter(move |(_, value)| !says_nothing(value.get())).map(|(name, _)| name.as_str())
    }
}

/// An object in which no name is repeated. Keeping only one of two members could drop a constraint.
struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if self.0.insert(name.clone(), value).is_some() {
                return Err(A::Error::custom(format_args!("the field {name:?} is given twice")));
            }
        }
        Ok(self)
    }
}
