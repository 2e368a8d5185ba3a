//! llama.cpp's options of one dash and several letters, which clap would read as runs of short flags.

use std::ffi::OsString;

const ONE_DASH: [(&str, &str); 8] = [
    ("-hf", "--model"),
    ("-md", "--draft-model"),
    ("-hfd", "--draft-model"),
    ("-ngl", "--n-gpu-layers"),
    ("-np", "--parallel"),
    ("-fa", "--flash-attn"),
    ("-ctk", "--cache-type-k"),
    ("-ctv", "--cache-type-v"),
];

/// The options whose value may start with a dash.
const TAKE_ANY_TEXT: [&str; 8] =
    ["--regex", "--choice", "--system", "--stop", "--after", "--token", "--api-key", "--compare"];

/// The arguments with those options in their long form.
pub(super) fn long_options(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut arguments, mut long) = (arguments.into_iter().peekable(), Vec::<OsString>::new());
    while let Some(argument) = arguments.next_if(|argument| argument != "--") {
        let is_value = long.last().is_some_and(|last| TAKE_ANY_TEXT.iter().any(|option| last == option));
        let renamed = ONE_DASH.iter().find(|(short, _)| argument == *short && !is_value);
        long.push(renamed.map_or(argument, |(_, option)| option.into()));
        // Older versions of llama.cpp took this one with no value.
        let has_value = arguments.peek().is_some_and(|next| ["on", "off", "auto"].iter().any(|value| next == value));
        if !is_value && !has_value && long.last().is_some_and(|last| last == "--flash-attn") {
            long.push("on".into());
        }
    }
    long.extend(arguments);
    long
}

#[cfg(test)]
mod tests {
    #[test]
    fn llama_cpps_options_become_long_ones_and_values_stay() {
        let cases = [
            ("-hf a/b -ngl -1 -np 2 -ctk q8_0", "--model a/b --n-gpu-layers -1 --parallel 2 --cache-type-k q8_0"),
            ("-fa off -fa prompt", "--flash-attn off --flash-attn on prompt"),
            ("--choice -np -- -fa", "--choice -np -- -fa"),
        ];
        for (typed, long) in cases {
            assert_eq!(super::long_options(typed.split(' ').map(Into::into)).join(" ".as_ref()), long);
        }
    }
}
