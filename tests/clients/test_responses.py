"""The Responses API, through OpenAI's Python package, against the real model."""

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from conftest import KEY
from weather import QUESTION, RESULT, Weather

EVENT = TypeAdapter(ResponseStreamEvent)
SHARED = {
    "model": "gpt-5",
    "temperature": 0,
    "max_output_tokens": 60,
    "tools": [openai.pydantic_function_tool(Weather)],
}


def whole(client, **body):
    return client.responses.parse(**body)


def streamed(client, **body):
    with client.responses.stream(**body) as stream:
        return stream.get_final_response()


@pytest.mark.parametrize(("ask", "store"), [(whole, True), (streamed, False)])
def test_a_tool_loop(client, ask, store):
    items = [{"role": "user", "content": QUESTION}]
    first = ask(client, **SHARED, input=items, tool_choice="required", parallel_tool_calls=False, store=store)
    [call] = first.output
    assert call.parsed_arguments == Weather(city="Oslo")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    history = {"previous_response_id": first.id, "input": [result]} if store else {"input": [*items, call, result]}
    assert "37" in ask(client, **SHARED, **history, tool_choice="none", extra_body={"stop": "."}).output_text


def test_reasoning_comes_before_a_parsed_answer_and_can_be_sent_back(thinking_address):
    client = openai.OpenAI(base_url=f"http://{thinking_address}/v1", api_key=KEY, max_retries=0)
    body = {"model": "any", "temperature": 0, "reasoning": {"effort": "low"}}
    response = streamed(client, **body, input=QUESTION, text_format=Weather)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert response.output_parsed == Weather(city="Oslo")
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens
    count = client.responses.input_tokens.count
    assert count(input=response.output).input_tokens > count(input=response.output[1:]).input_tokens


def test_events_and_responses_pass_the_packages_own_types_strictly(thinking_address):
    client = openai.OpenAI(base_url=f"http://{thinking_address}/v1", api_key=KEY, max_retries=0)
    lamp = {"type": "custom", "name": "lamp", "format": {"type": "grammar", "syntax": "regex", "definition": "on|off"}}
    body = {"model": "any", "input": "Turn the lamp on.", "temperature": 0}
    outputs = []
    for more in [
        {"tools": [lamp], "tool_choice": {"type": "custom", "name": "lamp"}, "max_output_tokens": 50},
        {"max_output_tokens": 12},
    ]:
        with client.responses.with_streaming_response.create(**body, **more, top_logprobs=1, stream=True) as stream:
            lines = [line.removeprefix("data: ") for line in stream.iter_lines() if line.startswith("data: ")]
        response = [EVENT.validate_json(line, strict=True) for line in lines][-1].response
        stored = client.responses.with_raw_response.retrieve(response.id).text
        assert Response.model_validate_json(stored, strict=True) == response
        outputs.append(response.output[-1])
    assert outputs[0].input in ["on", "off"]
    assert outputs[1].content[0].logprobs
