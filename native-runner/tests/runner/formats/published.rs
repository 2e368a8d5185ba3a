//! Forms of models whose templates are not among the test data, as the tool parsers of vLLM and SGLang document them.
//! Each stands in a small template of our own, from which all of it has to be worked out.

use super::invented::template;
use super::*;

/// The name of the format; what opens the calls, one call, what separates two and what closes them; and one member of
/// the arguments, with what separates two.
///
/// In a call, `NAME` is the function, `JSON` its arguments, and `MEMBERS` those one by one. In a member, `KEY` is the key,
/// `VALUE` a string as it is and any other value as JSON, `QUOTED` any value as JSON, and `TYPE` the name of its type.
type Form = (&'static str, [&'static str; 4], [&'static str; 2]);

const NONE: [&str; 2] = [""; 2];
const OBJECT: &str = r#"{"name": "NAME", "arguments": JSON}"#;
const INVOKE: &str = "<invoke name=\"NAME\">\nMEMBERS</invoke>\n";
const PARAMETER: [&str; 2] = ["<parameter name=\"KEY\">VALUE</parameter>\n", ""];
const KEY_AND_VALUE: [&str; 2] = ["<arg_key>KEY</arg_key>\n<arg_value>VALUE</arg_value>\n", ""];
const KEYWORD: [&str; 2] = ["KEY=QUOTED", ", "];

const FORMS: &[(&str, Form)] = &[
    ("MiniMax M2", ("minimax", ["\n<minimax:tool_call>\n", INVOKE, "", "</minimax:tool_call>"], PARAMETER)),
    ("Nemotron Nano 2", ("nemotron", ["<TOOLCALL>[", OBJECT, ", ", "]</TOOLCALL>"], NONE)),
    ("Apertus", ("apertus", ["<|tools_prefix|>[", r#"{"NAME": JSON}"#, ", ", "]<|tools_suffix|>"], NONE)),
    (
        "Command R+",
        (
            "command-r",
            [
                "\nAction:\n```json\n[\n",
                "{{ {'tool_name': c.name, 'parameters': c.arguments} | tojson(indent=4) | indent(4, first=true) }}",
                ",\n",
                "\n]```\n",
            ],
            NONE,
        ),
    ),
    ("Functionary 3.1", ("functionary", ["", "<function=NAME>JSON</function>", "", ""], NONE)),
    ("FireFunction", ("derived", [" functools[", OBJECT, ", ", "]"], NONE)),
    ("GLM-4.5", ("glm", ["", "\n<tool_call>NAME\nMEMBERS</tool_call>", "", ""], KEY_AND_VALUE)),
    (
        "Hunyuan 3",
        (
            "glm",
            ["<tool_calls>\n", "<tool_call>NAME<tool_sep>\nMEMBERS</tool_call>\n", "", "</tool_calls>"],
            KEY_AND_VALUE,
        ),
    ),
    (
        "Step 3",
        (
            "derived",
            [
                "<｜tool_calls_begin｜>\n",
                "<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name=\"NAME\">\nMEMBERS</steptml:invoke><｜tool_call_end｜>\n",
                "",
                "<｜tool_calls_end｜>",
            ],
            ["<steptml:parameter name=\"KEY\">VALUE</steptml:parameter>\n", ""],
        ),
    ),
    (
        "MiniCPM 5",
        (
            "derived",
            ["", "<function name=\"NAME\">MEMBERS</function>", "\n", ""],
            ["<param name=\"KEY\">VALUE</param>", ""],
        ),
    ),
    (
        "InternLM 2",
        (
            "internlm",
            ["", "<|action_start|><|plugin|>\n{\"name\": \"NAME\", \"parameters\": JSON}<|action_end|>", "", ""],
            NONE,
        ),
    ),
    (
        "Inkling",
        (
            "derived",
            [
                "",
                r#"NAME<|content_invoke_tool_json|>{"name":"NAME","args":JSON}"#,
                "<|end_message|><|message_model|>",
                "",
            ],
            NONE,
        ),
    ),
    (
        "Kimi K3",
        (
            "derived",
            [
                "<|open|>tools<|sep|>",
                "<|open|>call tool=\"NAME\" index=\"{{ loop.index }}\"<|sep|>MEMBERS<|close|>call<|sep|>",
                "",
                "<|close|>tools<|sep|>",
            ],
            ["<|open|>argument key=\"KEY\" type=\"TYPE\"<|sep|>VALUE<|close|>argument<|sep|>", ""],
        ),
    ),
    ("Olmo 3", ("derived", ["<function_calls>", "NAME(MEMBERS)", "\n", "</function_calls>"], KEYWORD)),
    ("Llama 4", ("derived", ["[", "NAME(MEMBERS)", ", ", "]"], KEYWORD)),
    ("LFM2", ("lfm2", ["<|tool_call_start|>[", "NAME(MEMBERS)", ", ", "]<|tool_call_end|>"], KEYWORD)),
    ("Granite 20B", ("derived", ["", r#"<function_call> {"name": "NAME", "arguments": JSON}"#, " ", ""], NONE)),
    ("xLAM", ("derived", ["[", OBJECT, ", ", "]"], NONE)),
];

fn source(([open, call, separator, close], [member, between]): ([&str; 4], [&str; 2])) -> String {
    // Jinja drops a line break after a tag, and takes a brace before one for its start.
    let text = |text: &str| if text.is_empty() { String::new() } else { format!("{{{{ {} }}}}", json!(text)) };
    let kind = "{{ 'string' if v is string else 'boolean' if v is boolean else 'number' if v is number \
                else 'null' if v is none else 'object' if v is mapping else 'array' }}";
    let member = member
        .replace("KEY", "{{ k }}")
        .replace("VALUE", "{{ v if v is string else v | tojson }}")
        .replace("QUOTED", "{{ v | tojson }}")
        .replace("TYPE", kind);
    let members =
        format!("{{% for k, v in c.arguments | items %}}{member}{{{{ {between:?} if not loop.last }}}}{{% endfor %}}");
    let call = call.replace("NAME", "{{ c.name }}").replace("JSON", "{{ c.arguments | tojson }}");
    let turn = format!("{{{{ m.content }}}}{{% if calls %}}{}{{{{ calls }}}}{}{{% endif %}}", text(open), text(close));
    template(&turn, &["{{ '' }}", &call.replace("MEMBERS", &members), "{{ '' }}"].concat(), &text(separator))
}

#[test]
fn published_forms_are_worked_out() {
    std::thread::scope(|scope| {
        for &(name, (format, calls, members)) in FORMS {
            let check = move || {
                let model = Model::new(name, &source((calls, members)), &["<|over|>"], Some(TokenKind::Special));
                assert_eq!(model.template.format_name(), format);
                check_round_trip(&model, true, 0..1);
                check_answers(&model);
            };
            std::thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn_scoped(scope, check).unwrap();
        }
    });
}
