"""Anthropic's Python package against the real model."""

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from conftest import KEY
from weather import QUESTION, RESULT, Weather

SHARED = {"model": "claude", "max_tokens": 80, "extra_body": {"temperature": 0}}
TOOLS = [{"name": "weather", "description": Weather.__doc__, "input_schema": Weather.model_json_schema()}]
ASKED = [{"role": "user", "content": QUESTION}]


def connect(address, key=KEY):
    return anthropic.Anthropic(base_url=f"http://{address}", api_key=key, max_retries=0, timeout=120)


def whole(client, **body):
    return Message.model_validate_json(client.messages.with_raw_response.create(**body).text(), strict=True)


def streamed(client, **body):
    with client.messages.stream(**body) as stream:
        return stream.get_final_message()


@pytest.mark.parametrize("ask", [whole, streamed])
def test_a_tool_loop(address, ask):
    client, choice = connect(address), {"type": "any", "disable_parallel_tool_use": True}
    first = ask(client, **SHARED, messages=ASKED, tools=TOOLS, tool_choice=choice)
    [call] = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Oslo"})
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    messages = [*ASKED, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    body = {"messages": messages, "tools": TOOLS, "tool_choice": {"type": "none"}}
    last = ask(client, **SHARED, **body, stop_sequences=["."])
    assert "37" in last.content[0].text
    assert (last.stop_reason, last.stop_sequence) == ("stop_sequence", ".")
    counted = client.messages.count_tokens(model="claude", **body).input_tokens
    assert counted == last.usage.input_tokens + last.usage.cache_read_input_tokens


def test_thinking_comes_before_a_parsed_answer(thinking_address):
    body = {**SHARED, "messages": ASKED, "thinking": {"type": "adaptive"}}
    message = streamed(connect(thinking_address), **body, output_format=Weather)
    assert [block.type for block in message.content] == ["thinking", "text"]
    assert message.content[0].thinking
    assert message.parsed_output == Weather(city="Oslo")
    with connect(thinking_address).messages.with_streaming_response.create(
        **body | {"max_tokens": 12}, stream=True
    ) as stream:
        lines = [line.removeprefix("data: ") for line in stream.iter_lines() if line.startswith("data: ")]
    event = TypeAdapter(RawMessageStreamEvent)
    assert [event.validate_json(line, strict=True) for line in lines if '"ping"' not in line][-1].type == "message_stop"


def test_a_prefill_is_continued(address):
    messages = [{"role": "user", "content": "Count to five."}, {"role": "assistant", "content": "one, two, three,"}]
    assert whole(connect(address), **SHARED | {"max_tokens": 2}, messages=messages).content[0].text.startswith(" four")


def test_models_and_errors_are_the_packages_own(thinking_address):
    [model] = connect(thinking_address).models.list()
    assert (model.type, model.display_name) == ("model", model.id)
    with pytest.raises(anthropic.AuthenticationError) as caught:
        connect(thinking_address, "wrong").messages.create(**SHARED, messages=ASKED)
    assert caught.value.body["error"]["type"] == "authentication_error"
