"""Ollama's Python package against the real model."""

import ollama
import pytest

from conftest import KEY
from weather import QUESTION, RESULT, Weather

GREEDY = {"temperature": 0, "num_predict": 45, "num_ctx": 4096}


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop(address, stream):
    def chat(**body):
        reply = ollama.Client(host=f"http://{address}").chat("llama3", messages, stream=stream, **body)
        return [part.message for part in (reply if stream else [reply])]

    messages = [{"role": "user", "content": QUESTION}]
    tool = {"type": "function", "function": {"name": "weather", "parameters": Weather.model_json_schema()}}
    # This API has no `tool_choice`, and the default model does not call a tool by itself. A format that no answer
    # within the limit satisfies leaves it nothing else.
    parts = chat(tools=[tool], options=GREEDY, format={"type": "string", "minLength": 100_000})
    [message] = [part for part in parts if part.tool_calls][:1]
    assert (message.tool_calls[0].function.name, message.tool_calls[0].function.arguments) == (
        "weather",
        {"city": "Oslo"},
    )
    messages += [message, {"role": "tool", "tool_name": "weather", "content": RESULT}]
    assert "37" in "".join(part.content for part in chat(options=GREEDY | {"stop": ["."]}))


def test_thinking_comes_before_an_answer_in_the_format(thinking_address):
    client = ollama.Client(host=f"http://{thinking_address}", headers={"Authorization": f"Bearer {KEY}"})
    body = {"think": True, "format": Weather.model_json_schema(), "options": GREEDY}
    parts = list(client.generate("any", QUESTION, stream=True, **body))
    assert parts[0].thinking
    assert Weather.model_validate_json("".join(part.response for part in parts)) == Weather(city="Oslo")
    assert (parts[-1].done_reason, parts[-1].eval_duration > 0) == ("stop", True)
    assert "thinking" in client.show("any").capabilities


def test_the_model_is_listed_and_errors_are_the_packages_own(address):
    client = ollama.Client(host=f"http://{address}")
    [listed], [loaded] = client.list().models, client.ps().models
    assert listed.model == loaded.model == client.generate("any").model
    assert client.show(listed.model).modelinfo["railmask.context_length"] == loaded.context_length
    with pytest.raises(ollama.ResponseError) as caught:
        client.generate("any", "Hi", format={"type": "string", "pattern": "("})
    assert (caught.value.status_code, "/pattern" in caught.value.error) == (400, True)
