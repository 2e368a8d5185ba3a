//! Forms that no description knows, so that all of them has to be worked out from the template.

use super::*;

/// A template in which `turn` writes a message `m` of the assistant, and `call` one of its calls `c`, which `turn` has
/// as `calls`, joined by `separator`.
pub fn template(turn: &str, call: &str, separator: &str) -> String {
    format!(
        "{{% if tools %}}<|sys|>{{{{ tools | tojson }}}}<|over|>{{% endif %}}\
         {{% for m in messages %}}{{% if m.role == 'assistant' %}}\
         {{% set calls %}}{{% for t in m.tool_calls or [] %}}{{% set c = t.function %}}{call}\
         {{% if not loop.last %}}{separator}{{% endif %}}{{% endfor %}}{{% endset %}}\
         <|bot|>{turn}<|over|>{{% else %}}<|{{{{ m.role }}}}|>{{{{ m.content }}}}<|over|>{{% endif %}}{{% endfor %}}\
         {{% if add_generation_prompt %}}<|bot|>{{% endif %}}"
    )
}

const PLAIN: &str = "{{ m.content }}{{ calls }}";
const VALUE: &str = "{{ v if v is string else v | tojson }}";

#[test]
fn unknown_forms_are_worked_out() {
    let members =
        |member: &str| format!("{{% for k, v in c.arguments | items %}}{}{{% endfor %}}", member.replace('@', VALUE));
    let forms = [
        // A list behind a word, and names as keys behind a tag.
        ("{{ m.content }}{% if calls %} usetools[{{ calls }}]{% endif %}", "{{ c | tojson }}".to_owned(), ", "),
        (
            "{{ m.content }}{% if calls %}<|do|>[{{ calls }}]<|done|>{% endif %}",
            "{{ {c.name: c.arguments} | tojson }}".into(),
            ", ",
        ),
        // No tag is whole before the name; and arguments only as text.
        (PLAIN, "<use={{ c.name }}>{{ '' + c.arguments }}</use>".into(), ""),
        // An id before the name, and indented JSON.
        (PLAIN, "<|do|>{{ t.id }}<|name|>{{ c.name }}<|args|>{{ c.arguments | tojson(indent=4) }}".into(), "\n\n"),
        // Tags of its own around each argument, on lines and not.
        (PLAIN, format!("<do>{{{{ c.name }}}}\n{}</do>", members("<k>{{ k }}</k>\n<v>@</v>\n")), "\n"),
        (PLAIN, format!("<do f='{{{{ c.name }}}}'>{}</do>", members("<arg><k>{{ k }}</k><v>@</v></arg>")), ""),
        // Python calls in a list, with Python's own quotes.
        (
            "{{ m.content }}{% if calls %}<|do|>[{{ calls }}]{% endif %}",
            "{{ c.name }}({% for k, v in c.arguments | items %}{{ k }}={{ ([v] | string)[1:-1] }}{{ ', ' if not loop.last }}{% endfor %})".into(),
            ", ",
        ),
        // A recipient before every message.
        (
            "{% if m.content %}all\n{{ m.content }}{{ '>>>' if calls }}{% endif %}{{ calls }}",
            "{{ c.name }}\n{{ c.arguments | tojson }}".into(),
            ">>>",
        ),
        // Reasoning and answers as messages with markers of their own.
        (
            "{% if m.reasoning_content %}<|muse|>{{ m.reasoning_content }}<|stop|><|bot|>{% endif %}\
             {% if calls %}<|do|>{{ calls }}{% else %}<|say|>{{ m.content }}<|said|>{% endif %}",
            "{{ c.name }}:{{ loop.index }}={{ c.arguments | tojson }}".into(),
            ";",
        ),
    ];
    for (turn, call, separator) in forms {
        let model = Model::new(&call, &template(turn, &call, separator), &["<|over|>"], Some(TokenKind::Special));
        assert_eq!(model.template.format_name(), "derived", "{call}");
        let text = check_round_trip(&model, true, 0..2);
        assert_eq!(text.contains(THOUGHT), turn.contains("reasoning"));
        check_answers(&model);
        let (chat, [arguments, _]) = (chat(ToolChoice::Auto), arguments());
        let text = model.written(&chat, Message { content: "So.".into(), ..calling(&[("note", &arguments)]) });
        let reply = model.compile(&chat, None).read(&text);
        assert_eq!((reply.calls.len(), reply.content == "So."), (1, text.contains("So.")), "{text}");
    }
}

#[test]
fn a_template_that_ends_its_turn_only_after_a_second_call_still_gives_several() {
    let call = "<do>{{ c.name }} {{ c.arguments | tojson }}</do>{{ '<|done|><|over|>' if not loop.first }}";
    let model = Model::new("second", &template(PLAIN, call, ""), &["<|over|>"], None);
    let (chat, [first, second]) = (chat(ToolChoice::Auto), arguments());
    let text = model.written(&chat, calling(&[("note", &first), ("note_all", &second)]));
    assert_eq!(parsed(&model.compile(&chat, None).read(&text)), [("note", first), ("note_all", second)]);
}

#[test]
fn a_form_that_cannot_be_read_back_gets_the_fallback() {
    let source = template(PLAIN, "{{ c.name }}{% for k, v in c.arguments | items %} {{ k }} {{ v }}{% endfor %}", "\n");
    let model = Model::new("words", &source, &["<|over|>"], None);
    assert_eq!(model.template.format_name(), "fallback");
    check_round_trip(&model, true, 0..1);
}
