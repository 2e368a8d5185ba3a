//! Schemas that mix every keyword, documents to try on them, and regexes.
//!
//! Schemas and documents draw on the same few keys, strings and numbers, so that keywords overlap and documents
//! come close to matching.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const KEYS: [&str; 6] = ["a", "b", "c", "ab", "", "é\""];
const STRINGS: [&str; 10] = ["", "a", "b", "ab", "ba", "abc", "é", "a\n", "🌵", "2024-02-29"];
const NUMBERS: [f64; 12] = [0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 10.0, 25.0, -1.0, -2.5, 0.5, 1.25];
const PATTERNS: [&str; 10] =
    ["^a", "b$", "^[ab]*$", "^(a|b)$", "c", "^[^a]{2}$", "^(?!ab)", "^(ab)+$", "^[a-c]{1,2}$", "^$"];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// Where the choices come from: a seed, or a fuzzer's bytes.
pub trait Dice {
    fn below(&mut self, bound: usize) -> usize;

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

impl Dice for Rng {
    fn below(&mut self, bound: usize) -> usize {
        self.usize(..bound)
    }
}

pub struct Generator<D = Rng>(pub D);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }
}

impl<D: Dice> Generator<D> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        self.0.pick(items)
    }

    fn several<T>(&mut self, counts: std::ops::RangeInclusive<usize>, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..counts.start() + self.0.below(counts.end() - counts.start() + 1)).map(|_| one(self)).collect()
    }

    fn distinct(&mut self, items: &[&'static str]) -> Vec<&'static str> {
        let mut picked = self.several(1..=2, |this| this.pick(items));
        picked.dedup();
        picked
    }

    fn by_name(&mut self, names: &[&'static str], mut one: impl FnMut(&mut Self) -> Value) -> Value {
        Value::Object(self.several(1..=3, |this| (this.pick(names).to_owned(), one(this))).into_iter().collect())
    }

    fn number(&mut self) -> Value {
        let number = self.pick(&NUMBERS);
        if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
    }

    pub fn document(&mut self, depth: u32) -> Value {
        match self.0.below(if depth == 0 { 6 } else { 14 }) {
            0 => Value::Null,
            1 => json!(self.pick(&[false, true])),
            2 | 3 => self.number(),
            4 | 5 => json!(self.pick(&STRINGS)),
            6..=8 => json!(self.several(0..=4, |this| this.document(depth - 1))),
            9 => json!({}),
            _ => self.by_name(&KEYS, |this| this.document(depth - 1)),
        }
    }

    /// Changes one thing somewhere in `value`.
    pub fn mutate(&mut self, value: &mut Value) {
        let choice = self.0.below(5);
        match value {
            Value::Array(items) if !items.is_empty() && choice < 4 => {
                let at = self.0.below(items.len());
                match choice {
                    0 => drop(items.remove(at)),
                    1 => items.push(items[at].clone()),
                    _ => self.mutate(&mut items[at]),
                }
            }
            Value::Object(members) if !members.is_empty() && choice < 4 => {
                let key = members.keys().nth(self.0.below(members.len())).cloned().unwrap_or_default();
                match choice {
                    0 => drop(members.shift_remove(&key)),
                    1 => drop(members.insert(self.pick(&KEYS).to_owned(), self.document(1))),
                    _ => self.mutate(&mut members[&key]),
                }
            }
            _ => *value = self.document(1),
        }
    }

    pub fn schema(&mut self) -> Value {
        let focus = self.0.below(8);
        let mut schema =
            json!({"allOf": [self.subschema(3, focus, false)], "$defs": {"shared": self.subschema(1, focus, false)}});
        if let Some(name) = ["object", "object", "object", "array", "array", "string", "number"].get(focus) {
            schema["type"] = json!(name);
        }
        schema
    }

    /// `focus` keeps the keywords that apply to one value mostly about one type. `may_refer` is set inside a member or
    /// an item, where a reference cannot be a ring.
    fn subschema(&mut self, depth: u32, focus: usize, may_refer: bool) -> Value {
        if self.0.below(14) == 0 {
            return json!(self.0.below(3) > 0);
        }
        let mut schema = Map::new();
        for _ in 0..=self.0.below(3) {
            let pairs = match self.0.below(10) {
                0..=2 if depth > 0 => self.logic(depth - 1, focus, may_refer),
                3 if may_refer => json!({"$ref": self.pick(&["#", "#/$defs/shared"])}),
                4 => match self.0.below(4) {
                    0 => json!({"enum": self.several(1..=4, |this| this.document(1))}),
                    1 if may_refer => json!({"const": self.document(1)}),
                    _ => json!({"type": self.distinct(&TYPES)}),
                },
                _ => match if focus == 7 { self.0.below(7) } else { focus } {
                    0..=2 => self.object_keyword(depth),
                    3 | 4 => self.array_keyword(depth),
                    5 => self.string_keyword(),
                    _ => self.number_keyword(),
                },
            };
            schema.extend(pairs.as_object().cloned().unwrap_or_default());
        }
        Value::Object(schema)
    }

    fn child(&mut self, depth: u32) -> Value {
        if depth == 0 {
            let types = json!({"type": self.pick(&TYPES)});
            return [json!(true), json!(false), json!({"enum": ["a", "b", 1]}), types.clone(), types][self.0.below(5)]
                .clone();
        }
        let focus = self.0.below(8);
        self.subschema(depth - 1, focus, true)
    }

    fn logic(&mut self, depth: u32, focus: usize, may_refer: bool) -> Value {
        let part = |this: &mut Self| this.subschema(depth, focus, may_refer);
        match self.0.below(7) {
            0 => json!({"not": part(self)}),
            1 => json!({"if": part(self), "then": part(self), "else": part(self)}),
            2 => json!({"if": part(self), self.pick(&["then", "else"]): part(self)}),
            3 => json!({"dependentSchemas": self.by_name(&KEYS, part)}),
            _ => json!({self.pick(&["allOf", "anyOf", "oneOf", "oneOf"]): self.several(1..=3, part)}),
        }
    }

    fn object_keyword(&mut self, depth: u32) -> Value {
        match self.0.below(13) {
            0..=3 => json!({"properties": self.by_name(&KEYS, |this| this.child(depth))}),
            4 | 5 => json!({"required": self.distinct(&KEYS)}),
            6 => json!({"patternProperties": self.by_name(&PATTERNS, |this| this.child(depth))}),
            7 | 8 => json!({"additionalProperties": self.child(depth)}),
            9 => json!({"unevaluatedProperties": self.child(depth)}),
            10 => json!({"propertyNames": self.subschema(depth.min(1), 5, false)}),
            11 => json!({"dependentRequired": self.by_name(&KEYS, |this| json!(this.distinct(&KEYS)))}),
            _ => json!({self.pick(&["minProperties", "maxProperties"]): self.0.below(4)}),
        }
    }

    fn array_keyword(&mut self, depth: u32) -> Value {
        match self.0.below(10) {
            0 | 1 => json!({"items": self.child(depth)}),
            2 | 3 => json!({"prefixItems": self.several(1..=3, |this| this.child(depth))}),
            4 => json!({"contains": self.child(depth)}),
            5 => json!({"contains": self.child(depth), self.pick(&["minContains", "maxContains"]): self.0.below(3)}),
            6 => json!({"uniqueItems": true}),
            7 => json!({"unevaluatedItems": self.child(depth)}),
            _ => json!({self.pick(&["minItems", "maxItems"]): self.0.below(4)}),
        }
    }

    fn string_keyword(&mut self) -> Value {
        match self.0.below(8) {
            0..=2 => json!({"pattern": self.pick(&PATTERNS)}),
            3 => json!({"enum": self.distinct(&STRINGS)}),
            4 => json!({"format": self.pick(&["date", "ipv4"])}),
            _ => json!({self.pick(&["minLength", "maxLength"]): self.0.below(4)}),
        }
    }

    fn number_keyword(&mut self) -> Value {
        match self.0.below(6) {
            0 => json!({"multipleOf": self.pick(&[0.25, 0.5, 1.0, 2.0, 3.0, 5.0])}),
            1 => json!({"enum": self.several(1..=3, Self::number)}),
            _ => json!({self.pick(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): self.number()}),
        }
    }
}

/// A regex in the syntax that the `regex` crate and ECMA-262 share. Only that crate lacks `lookaround`.
pub fn regex(dice: &mut impl Dice, depth: u32, lookaround: bool) -> String {
    let part = |dice: &mut _| regex(dice, depth - 1, lookaround);
    match dice.below(if depth == 0 { 3 } else { 10 }) {
        0..=2 => {
            let last = if lookaround { "a" } else { r"\b" };
            dice.pick(&["a", "b", " ", "é", "[ab]", "[^a]", "[^ é]", "ab", "", "^", "$", last]).into()
        }
        3..=5 => part(dice) + &part(dice),
        6 => format!("(?:{}|{})", part(dice), part(dice)),
        7 if lookaround && dice.below(2) == 0 => format!("({}{})", dice.pick(&["?=", "?!"]), part(dice)),
        7 if lookaround => format!("({}{})", dice.pick(&["?<=", "?<!"]), dice.pick(&["a", "ab", "[^b]"])),
        _ => format!("(?:[ab]?{}){}", part(dice), dice.pick(&["*", "+", "?", "{2}", "{1,3}", "{2,}", "{0,9}"])),
    }
}
