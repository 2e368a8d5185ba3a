"""Under every real chat template, a prompt is what `apply_chat_template` gives, token for token."""

import re

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedEnvironment

from railmask import ChatFormat, Vocabulary

MARKER = re.compile(
    r"<[|｜][\w▁\"]+[|｜]?>|<\w+\|>|</?(?:seed:\w+|think|tool_\w+|arg_\w+|\w+_of_turn)>|\[/?[A-Z_]{4,}\]"
)

PROPERTIES = {
    "city": {"type": "string", "description": "A city's name, as in «Tromsø»"},
    "days": {"type": ["integer", "string"], "minimum": 1, "default": None},
    "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
    "exact": {"type": "boolean", "default": False},
    "hours": {"type": "array", "items": {"type": "number", "multipleOf": 0.00001}},
    "near": {"type": "object", "properties": {"x": {"anyOf": [{"type": "number"}, {"type": "null"}]}}},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
    for name, description, parameters in [
        ("weather", "Gets a <forecast> & more.", {"type": "object", "properties": PROPERTIES, "required": ["city"]}),
        ("clock", "Tells the time.", {"type": "object", "properties": {}, "required": []}),
    ]
]
ARGUMENTS = {
    "city": 'a < "b"\nø',
    "days": None,
    "exact": True,
    "hours": [1, 2.5, 1e-07],
    "near": {"x": 1.0, "y": "it's"},
}


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(*numbers):
    """A turn that reasons and calls, and the results."""
    functions = [{"name": "weather", "arguments": ARGUMENTS}, {"name": "clock", "arguments": {}}]
    made = [{"id": f"abcdef00{n}", "type": "function", "function": functions[n % 2]} for n in numbers]
    turn = says("assistant", "", reasoning_content=f"I need {numbers}.\nSo.", tool_calls=made)
    return [turn, *(says("tool", '{"is": "fine"}\n', tool_call_id=call["id"]) for call in made)]


SYSTEM, USER, AGAIN = says("system", "Be brief."), says("user", " Rain in Tromsø?\n"), says("user", "And now?")
ANSWER = says("assistant", "No.\n", reasoning_content="It is fine.")
CONVERSATIONS = {
    "question": ([USER], []),
    "system": ([SYSTEM, USER], []),
    "later system": ([SYSTEM, says("system", "Be kind."), USER, ANSWER, SYSTEM, AGAIN], []),
    "reasoning": ([USER, ANSWER, AGAIN], []),
    "inline reasoning": ([USER, says("assistant", "<think>\nHm.\n</think>\n\nNo."), AGAIN], []),
    "tools": ([USER], TOOLS),
    "one call": ([SYSTEM, USER, *calls(0)], TOOLS),
    "two rounds": ([USER, *calls(0), *calls(1), ANSWER, AGAIN, *calls(2)], TOOLS),
    "two calls": ([USER, *calls(0, 1)], TOOLS),
    "interrupted": ([USER, *calls(0), AGAIN], TOOLS),
}

# Where the template would refuse a conversation or leave some of it out. The runner's tests hold what is shown instead.
WITH_CALLS = {"one call", "two rounds", "two calls", "interrupted"}
WITH_TOOLS = WITH_CALLS | {"tools"}
REARRANGED = {
    "HuggingFaceTB-SmolLM3-3B": WITH_TOOLS | {"later system"},
    "LFM2.5-Instruct": WITH_CALLS,
    "Mistral-Small-3.2-24B-Instruct-2506": {"later system", "interrupted"},
    "Qwen3.5-4B": {"later system"},
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": WITH_TOOLS | {"later system"},
    "deepseek-ai-DeepSeek-V3.1": WITH_TOOLS,
    "google-gemma-2-2b-it": WITH_TOOLS | {"system", "later system"},
    "ibm-granite-granite-3.3-2B-Instruct": WITH_CALLS,
    "meta-llama-Llama-3.1-8B-Instruct": {"two calls"},
    "microsoft-Phi-3.5-mini-instruct": WITH_TOOLS,
    "mistralai-Ministral-3-14B-Reasoning-2512": {"later system", "interrupted"},
    "mistralai-Mistral-Nemo-Instruct-2407": {"later system", "interrupted"},
    "openai-gpt-oss-120b": {"later system", "two calls"},
}
# These have no `enable_thinking`, so switching thinking off changes their prompt in another way.
ALWAYS_THINK = ("Seed-OSS", "Kimi-K2-Thinking", "Ministral", "gpt-oss")


def as_the_template_takes_it(name, message):
    if "Ministral" in name and "reasoning_content" in message:
        parts = [{"type": "thinking", "thinking": message["reasoning_content"]}]
        return {**message, "content": [*parts, {"type": "text", "text": message["content"]}]}
    return message


@pytest.fixture(scope="module")
def templates(public_data):
    return {path.stem: path.read_text() for path in sorted((public_data / "templates").glob("*.jinja"))}


@pytest.fixture(scope="module")
def host(public_data, templates):
    """Llama 3's tokenizer, with the markers of all the templates."""
    from transformers import PreTrainedTokenizerFast

    file = str(public_data / "vocab/llama3.tokenizer.json")
    host = PreTrainedTokenizerFast(tokenizer_file=file, bos_token="<|begin_of_text|>", eos_token="<|eot_id|>")
    host.add_tokens(sorted({name for source in templates.values() for name in MARKER.findall(source)}))
    return host


@pytest.fixture(scope="module")
def formats(host, templates):
    vocabulary, ends = (
        Vocabulary.from_transformers(host),
        {"bos_token": host.bos_token_id, "eos_token": host.eos_token_id},
    )

    def encode(text):
        return host.encode(text, add_special_tokens=False)

    return {name: ChatFormat(source, vocabulary, encode, **ends) for name, source in templates.items()}


@pytest.fixture
def expected(host, templates, monkeypatch):
    # Kimi's template appends to a list of its own, which the sandbox of transformers forbids.
    monkeypatch.setattr(ImmutableSandboxedEnvironment, "is_safe_attribute", SandboxedEnvironment.is_safe_attribute)

    def expected(name, messages, tools, **options):
        messages = [as_the_template_takes_it(name, message) for message in messages]
        # Hermes' template for tools loops over them, and so cannot take `None`.
        tools = tools or ([] if "Hermes" in name else None)
        return host.apply_chat_template(messages, tools, chat_template=templates[name], **options)["input_ids"]

    return expected


@pytest.mark.parametrize("case", CONVERSATIONS)
def test_a_prompt_is_that_of_transformers(host, formats, expected, case):
    messages, tools = CONVERSATIONS[case]
    for name, chat in formats.items():
        for think in [None, True] if any(part in name for part in ALWAYS_THINK) else [None, True, False]:
            if case not in REARRANGED.get(name, ()):
                switch = {} if think is None else {"enable_thinking": think, "thinking": think}
                wanted = expected(name, messages, tools, add_generation_prompt=True, **switch)
                found = chat.turn(messages, tools=tools, think=think).prompt
                assert host.decode(found) == host.decode(wanted) and found == wanted, (name, think)


def test_a_tool_keeps_its_order_of_keys_and_strict(formats, expected):
    parameters = {"properties": PROPERTIES, "required": [], "type": "object"}
    function = {"description": "Gets it.", "name": "weather", "parameters": parameters, "strict": True}
    tools = [{"function": function, "type": "function"}]
    for name, chat in formats.items():
        if "tools" not in REARRANGED.get(name, ()):
            wanted = expected(name, [USER], tools, add_generation_prompt=True)
            assert chat.turn([USER], tools=tools).prompt == wanted, name


def test_a_continued_message_ends_as_in_transformers(formats, expected):
    for name, chat in formats.items():
        for text in ["One, two,", "One, "]:
            messages = [USER, says("assistant", text)]
            found = chat.turn(messages, continue_final_message=True).prompt
            assert found == expected(name, messages, [], continue_final_message=True), (name, text)


def test_a_clients_markers_stay_text(host, formats, templates):
    added = set(host.get_added_vocab().values())
    for name, chat in formats.items():

        def markers(text, chat=chat):
            function = {"name": "weather", "arguments": {"city": text}}
            turn = says("assistant", text, reasoning_content=text, tool_calls=[{"id": "1", "function": function}])
            tools = [{"name": "weather", "description": text, "parameters": {"properties": {"city": {"title": text}}}}]
            messages = [says("user", text), turn, says("tool", text, tool_call_id="1")]
            return [token for token in chat.turn(messages, tools=tools).prompt if token in added]

        assert markers("a" + "".join(MARKER.findall(templates[name])) + "<|eot_id|>") == markers("a"), name


def test_a_template_named_tool_use_renders_the_conversations_with_tools(host, monkeypatch):
    monkeypatch.setattr(host, "chat_template", {"default": "{{ messages[0].content }}", "tool_use": "{{ tools }}"})
    chat = ChatFormat.from_transformers(host)
    for tools in [[], TOOLS]:
        assert chat.turn([USER], tools=tools).prompt == host.apply_chat_template([USER], tools or None)["input_ids"]
