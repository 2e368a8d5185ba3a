//! Every one of a request's settings as a text that can be typed.
//!
//! A setting is reached through its JSON, so that one reader and one writer serve them all.

use railmask_protocol::Settings;
use serde_json::Value;

/// What a setting holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A whole number up to this.
    Whole(u64),
    /// A number between these.
    Amount(f64, f64),
    /// On or off.
    Flag,
    /// On, off, or left to the runner.
    Switch,
    Word,
    /// Texts, one on each line, with JSON's escapes.
    Texts,
    Tokens,
    /// Pairs of a token and a number.
    Biases,
}

#[derive(Clone, Copy)]
pub struct Setting {
    /// Its field in [`Settings`].
    pub key: &'static str,
    pub label: &'static str,
    /// What an empty box means, where the model has no default for it.
    pub hint: &'static str,
    pub form: Form,
}

const fn setting(key: &'static str, label: &'static str, hint: &'static str, form: Form) -> Setting {
    Setting { key, label, hint, form }
}

const COUNT: Form = Form::Whole(u32::MAX as u64);

/// The settings that are always shown.
pub const MAIN: [Setting; 8] = [
    setting("temperature", "Temperature", "auto", Form::Amount(0.0, 100.0)),
    setting("top_k", "Top-k", "", COUNT),
    setting("top_p", "Top-p", "", Form::Amount(0.0, 1.0)),
    setting("min_p", "Min-p", "", Form::Amount(0.0, 1.0)),
    setting("max_tokens", "Max tokens", "no limit", COUNT),
    setting("seed", "Seed", "random", Form::Whole(u64::MAX)),
    setting("budget", "Finish within the limit", "", Form::Flag),
    setting("forced_tokens", "Write forced tokens at once", "", Form::Flag),
];

/// Those that are shown when they are set, or on request. `schema_in_prompt` stands with the prompt.
pub const MORE: [Setting; 18] = [
    setting("stop", "Stop strings", r"one on each line; \n is a line break", Form::Texts),
    setting("logit_bias", "Logit bias", "token: bias, token: bias", Form::Biases),
    setting("stop_tokens", "Stop tokens", "ids, with spaces between", Form::Tokens),
    setting("presence_penalty", "Presence penalty", "0", Form::Amount(-100.0, 100.0)),
    setting("frequency_penalty", "Frequency penalty", "0", Form::Amount(-100.0, 100.0)),
    setting("repeat_penalty", "Repeat penalty", "1", Form::Amount(0.01, 100.0)),
    setting("repeat_last_n", "Penalty window", "all", COUNT),
    setting("min_tokens", "Min tokens", "0", COUNT),
    setting("particles", "Particles", "1", COUNT),
    setting("think", "Think", "", Form::Switch),
    setting("think_budget", "Think budget", "none", COUNT),
    setting("reasoning_effort", "Reasoning effort", "auto", Form::Word),
    setting("draft_first_tokens", "Draft tokens", "auto", COUNT),
    setting("score_options", "Score options", "", Form::Switch),
    setting("token_healing", "Token healing", "", Form::Switch),
    setting("draft_first", "Draft first", "", Form::Flag),
    setting("mid_word_cuts", "Cut inside a word", "", Form::Flag),
    setting("confidence", "Confidence", "", Form::Flag),
];

/// A value as JSON. It goes through its text, so that an `f32` keeps the digits that were typed.
pub fn to_value(value: &impl serde::Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(value).unwrap_or_default()).unwrap_or_default()
}

fn number(value: &Value) -> String {
    value.to_string().trim_end_matches(".0").to_owned()
}

impl Setting {
    /// Its text, given [`to_value`] of the settings. It is empty if the setting is not set.
    pub fn text(&self, settings: &Value) -> String {
        let item = |item: &Value| match item {
            Value::String(_) => {
                let quoted = item.to_string();
                quoted[1..quoted.len() - 1].replace("\\\"", "\"")
            }
            Value::Array(pair) => Vec::from_iter(pair.iter().map(number)).join(": "),
            other => number(other),
        };
        match &settings[self.key] {
            Value::Null => String::new(),
            Value::Bool(on) => if *on { "on" } else { "off" }.into(),
            Value::String(word) => word.clone(),
            Value::Array(items) => {
                Vec::from_iter(items.iter().map(item)).join(if self.form == Form::Texts { "\n" } else { ", " })
            }
            other => number(other),
        }
    }

    /// Sets it from a text. The error says what it takes.
    pub fn set(&self, settings: &mut Settings, text: &str) -> Result<(), String> {
        let wrong = || format!("{} takes {}.", self.label, self.form.described());
        let Value::Object(mut all) = to_value(settings) else { return Err(wrong()) };
        all.shift_remove(self.key);
        let text = if self.form == Form::Texts { text } else { text.trim() };
        if !text.is_empty() {
            all.insert(self.key.into(), self.form.read(text).ok_or_else(wrong)?);
        }
        *settings = serde_json::from_str(&Value::Object(all).to_string()).map_err(|_| wrong())?;
        Ok(())
    }
}

impl Form {
    fn described(self) -> String {
        match self {
            Self::Whole(_) => "a whole number, such as 100".into(),
            Self::Amount(min, max) => format!("a number from {} to {}", number(&min.into()), number(&max.into())),
            Self::Texts => r"a text on each line, with \\ for a backslash".into(),
            Self::Tokens => "the ids of tokens, such as 2 17".into(),
            _ => "tokens with their biases, such as 17: -1.5, 40: 2".into(),
        }
    }

    fn read(self, text: &str) -> Option<Value> {
        match self {
            Self::Whole(max) => whole(text).filter(|&number| number <= max).map(Value::from),
            Self::Amount(min, max) => amount(text).filter(|number| (min..=max).contains(number)).map(Value::from),
            Self::Flag | Self::Switch => Some((text == "on").into()),
            Self::Word => Some(text.into()),
            Self::Texts => {
                let unescaped =
                    |line: &str| serde_json::from_str::<Value>(&format!("\"{}\"", line.replace('"', "\\\""))).ok();
                text.lines().filter(|line| !line.is_empty()).map(unescaped).collect()
            }
            Self::Tokens => text
                .split([',', ' '])
                .filter(|id| !id.is_empty())
                .map(|id| id.parse::<u32>().ok().map(Value::from))
                .collect(),
            Self::Biases => {
                let pair = |pair: &str| {
                    let (token, bias) = pair.split_once(':')?;
                    Some(Value::Array(vec![token.trim().parse::<u32>().ok()?.into(), amount(bias.trim())?.into()]))
                };
                text.split([',', ';']).filter(|pair| !pair.trim().is_empty()).map(pair).collect()
            }
        }
    }
}

/// A whole number, whose thousands may be set apart in any of the usual ways.
fn whole(text: &str) -> Option<u64> {
    let groups = Vec::from_iter(text.split([',', '.', ' ', '\'', '_', '\u{a0}', '\u{202f}']));
    let is_grouped =
        (1..=3).contains(&groups[0].len()) && !text.starts_with('0') && groups[1..].iter().all(|it| it.len() == 3);
    groups.concat().parse().ok().filter(|_| groups.len() == 1 || is_grouped)
}

/// A number with a decimal point or a decimal comma. JSON's parser reads it, since the page has that one already.
fn amount(text: &str) -> Option<f64> {
    let text = text.replace(',', ".").replace('−', "-");
    let (sign, digits) = text.strip_prefix('-').map_or(("", text.as_str()), |digits| ("-", digits));
    let zero = if digits.starts_with('.') { "0" } else { "" };
    serde_json::from_str::<Value>(
        &[sign, zero, digits.strip_suffix('.').filter(|whole| !whole.contains('.')).unwrap_or(digits)].concat(),
    )
    .ok()?
    .as_f64()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Settings of which none has its default. A new field has to be added here, and so to the page.
    pub fn all_set() -> Settings {
        Settings {
            max_tokens: Some(1000),
            temperature: Some(0.7),
            top_k: Some(3),
            top_p: Some(1.0),
            min_p: Some(0.1),
            seed: Some(u64::MAX),
            budget: false,
            forced_tokens: false,
            mid_word_cuts: true,
            schema_in_prompt: Some(true),
            confidence: true,
            score_options: Some(false),
            particles: Some(2),
            token_healing: Some(false),
            draft_first: true,
            draft_first_tokens: Some(5),
            think: Some(true),
            reasoning_effort: Some("low".into()),
            think_budget: Some(7),
            min_tokens: 2,
            stop: ["\n\n", " \"a\\\"", "é"].map(String::from).to_vec(),
            stop_tokens: vec![1, 200],
            logit_bias: vec![(3, -1.5), (4, 100.0)],
            presence_penalty: -0.5,
            frequency_penalty: 0.25,
            repeat_penalty: Some(1.1),
            repeat_last_n: Some(64),
        }
    }

    #[test]
    fn every_setting_can_be_read_typed_and_removed() {
        let (shown, defaults) = (to_value(&all_set()), to_value(&Settings::default()));
        let mut typed = Settings { schema_in_prompt: Some(true), ..Settings::default() };
        MAIN.iter().chain(&MORE).for_each(|setting| setting.set(&mut typed, &setting.text(&shown)).unwrap());
        assert_eq!(typed, all_set());
        MAIN.iter().chain(&MORE).for_each(|setting| setting.set(&mut typed, &setting.text(&defaults)).unwrap());
        assert_eq!(typed, Settings { schema_in_prompt: Some(true), ..Settings::default() });
    }

    #[test]
    fn numbers_are_read_as_people_type_them_or_not_at_all() {
        assert_eq!(["0,7", ".7", "0.70", "1.", "−,5"].map(amount), [0.7, 0.7, 0.7, 1.0, -0.5].map(Some));
        assert_eq!(["1,000", "1.000", "1 000", "1000"].map(whole), [Some(1000); 4]);
        assert_eq!(["1,5", "0.500", "1e3", "-1", "1,0000", "ten"].map(whole), [None; 6]);
        assert_eq!(["0,7,", "1,000.5", "warm", "0x1"].map(amount), [None; 4]);
    }
}
