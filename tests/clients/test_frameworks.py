"""DSPy and PydanticAI with their defaults, which use the Responses API, against the real model."""

from typing import Literal

from weather import QUESTION, Weather


def test_dspy_predicts_a_typed_field(address, tmp_path, monkeypatch):
    # DSPy opens its cache when it is imported, and a reply from an earlier run would test nothing.
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path))
    import dspy

    class Locate(dspy.Signature):
        question: str = dspy.InputField()
        city: Literal["Oslo", "Lima"] = dspy.OutputField()

    lm = dspy.LM("openai/gpt-4o", api_base=f"http://{address}/v1", api_key="unused", temperature=0, max_tokens=16)
    with dspy.context(lm=lm):
        assert dspy.Predict(Locate)(question=QUESTION).city == "Oslo"
    assert lm.history[-1]["response"].id.startswith("resp_")


def test_pydantic_ai_sends_a_call_back_and_gets_a_typed_output(address, monkeypatch):
    from pydantic_ai import Agent, ModelRetry, RunContext

    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    agent = Agent("openai:gpt-4o", output_type=Weather)

    @agent.output_validator
    def refuse_the_first(context: RunContext, output: Weather):
        if context.retry == 0:
            raise ModelRetry("Once more, for Oslo.")
        return output

    result = agent.run_sync(QUESTION, model_settings={"temperature": 0, "max_tokens": 80})
    assert (result.output, result.usage.requests) == (Weather(city="Oslo"), 2)
    assert result.response.provider_response_id.startswith("resp_")
