"""Chat formats: from a conversation to a prompt and the constraint on the reply, and from the reply to its parts."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from . import _native
from ._constraint import _SHARED, Constraint, as_constraint, json_text, style_json
from ._vocabulary import Vocabulary
from .errors import TemplateError


@dataclass(frozen=True)
class ToolCall:
    """A call that the model made."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """A whole reply, taken apart."""

    reasoning: str
    content: str
    tool_calls: list[ToolCall]
    value: Any
    """The content as the answer's constraint parses it. None without one, or if the model called a tool instead."""


class Delta(NamedTuple):
    """An increment of a reply. A `call` has the function's name, and the `arguments` after it are pieces of its JSON."""

    kind: Literal["reasoning", "content", "call", "arguments"]
    text: str


class ReplyParser:
    """Takes a reply apart as it streams."""

    def __init__(self, composition: dict[str, Any], answer: Constraint | None) -> None:
        self._inner = _native.ReplyParser(json.dumps(composition), answer._inner if answer else None, _style(answer))

    def push(self, text: str) -> list[Delta]:
        """Appends text, and returns the deltas that are now certain."""
        return [Delta(*delta) for delta in self._inner.push(text)]

    def finish(self) -> list[Delta]:
        """Ends the reply, and returns the deltas that were held back."""
        return [Delta(*delta) for delta in self._inner.finish()]


@dataclass(frozen=True)
class Turn:
    """What the model reads, and what it may then write."""

    prompt: list[int]
    constraint: Constraint
    """On the whole reply: its think block, and its calls or answer. Its `parse` gives a `Reply`."""
    parser: Callable[[], ReplyParser]
    """Makes a parser for one reply that streams."""


class ChatFormat:
    """A model's chat template, with its forms of reasoning and tool calls.

    Text in the messages that looks like a special token stays text.
    """

    def __init__(
        self,
        template: str,
        vocabulary: Vocabulary,
        encode: Callable[[str], list[int]],
        *,
        bos_token: int | None = None,
        eos_token: int | None = None,
        tool_template: str | None = None,
    ) -> None:
        """`template` is Jinja. `encode` is the model's tokenizer, which reads special tokens' names and adds none.

        `tool_template` renders the conversations with tools, for a model that has another template for them.
        """
        self._inner = _native.ChatTemplate(template, vocabulary._inner, bos_token, eos_token, tool_template)
        self._encode = encode

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> Self:
        """From a tokenizer of `transformers` that has a chat template."""
        if not tokenizer.chat_template:
            raise TemplateError(f"{tokenizer.name_or_path} has no chat template")
        vocabulary, encode = (
            Vocabulary.from_transformers(tokenizer),
            partial(tokenizer.encode, add_special_tokens=False),
        )
        bos, eos = tokenizer.bos_token_id, tokenizer.eos_token_id
        named = tokenizer.chat_template if isinstance(tokenizer.chat_template, dict) else {}
        template, for_tools = tokenizer.get_chat_template(), named.get("tool_use")
        return cls(template, vocabulary, encode, bos_token=bos, eos_token=eos, tool_template=for_tools)

    @classmethod
    def from_llama_cpp(cls, llm: Any) -> Self:
        """From a `llama_cpp.Llama` whose file has a chat template."""
        if not (template := llm.metadata.get("tokenizer.chat_template")):
            raise TemplateError(f"{llm.model_path} has no chat template")
        bos, eos = (token if token >= 0 else None for token in (llm.token_bos(), llm.token_eos()))

        def encode(text: str) -> list[int]:
            return list(llm.tokenize(text.encode(), add_bos=False, special=True))

        vocabulary, for_tools = Vocabulary.from_llama_cpp(llm), llm.metadata.get("tokenizer.chat_template.tool_use")
        return cls(template, vocabulary, encode, bos_token=bos, eos_token=eos, tool_template=for_tools)

    def turn(
        self,
        messages: Iterable[Mapping[str, Any]],
        answer: Any = None,
        *,
        tools: Iterable[Mapping[str, Any]] = (),
        tool_choice: str | Mapping[str, Any] = "auto",
        parallel_tool_calls: bool = True,
        think: bool | None = None,
        describe: bool = True,
        continue_final_message: bool = False,
        template_kwargs: Mapping[str, Any] | None = None,
    ) -> Turn:
        """The assistant's next turn. Messages, tools and `tool_choice` are as in OpenAI's chat API.

        `answer` is a `Constraint` or a schema for the content. With `describe`, a schema or a choice is described in the
        system message. `think` overrides the template's default. With `continue_final_message`, the reply goes on
        from the end of the last message.
        """
        constraint = None if answer is None else as_constraint(answer)
        chat = {
            "messages": [_message(message) for message in messages],
            "tools": [_tool(tool) for tool in tools],
            "tool_choice": tool_choice if isinstance(tool_choice, str) else {"named": tool_choice["function"]["name"]},
            "parallel_tool_calls": parallel_tool_calls,
            "continue_final_message": continue_final_message,
            "template_kwargs": dict(template_kwargs or {}),
        }
        request = constraint._request if constraint else {"constraint": None, "style": style_json({}), "documents": {}}
        source = request and request["constraint"]
        may_answer = tool_choice in ("auto", "none")
        is_described = describe and may_answer and isinstance(source, dict) and source.keys() & {"schema", "choice"}
        description = constraint.describe() if constraint and is_described else None
        prompt, written = self._inner.render(self._encode, json.dumps(chat), description, think)
        composition = json.loads(written)
        if not may_answer and "calls" not in composition:
            raise ValueError(f"tool_choice is {tool_choice!r}, and there is no such tool")
        compiler, native = (constraint._compiler, constraint._inner) if constraint else (_SHARED, None)
        native = compiler.compose(written, native, _style(constraint))
        parse, traced = (
            partial(_reply, composition, constraint),
            None if constraint and constraint._composition else request,
        )
        whole = Constraint._wrap(native, compiler, parse, traced, composition)
        return Turn(prompt, whole, partial(ReplyParser, composition, constraint))


def _style(answer: Constraint | None) -> str:
    """The style of the tools' arguments, which is the answer's."""
    return json.dumps(answer._request["style"] if answer and answer._request else {})


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    content = message.get("content") or ""
    if not isinstance(content, str):
        if others := {part["type"] for part in content} - {"text"}:
            raise ValueError(f"a message has a part of type {others.pop()!r}, and only text can be read")
        content = "\n".join(part["text"] for part in content)
    calls = [(call.get("id", ""), call["function"]) for call in message.get("tool_calls") or ()]
    return {
        "role": message["role"],
        "content": content,
        "name": message.get("name"),
        "reasoning": message.get("reasoning_content") or message.get("reasoning"),
        "tool_calls": [
            {"id": id, "name": call["name"], "arguments": json_text(call["arguments"])} for id, call in calls
        ],
        "tool_call_id": message.get("tool_call_id"),
    }


def _tool(tool: Mapping[str, Any]) -> dict[str, Any]:
    function = tool.get("function", tool)
    if unknown := function.keys() - {"type", "name", "description", "parameters", "strict"}:
        raise ValueError(f"a tool has the field {min(unknown)!r}, which is not read; its schema goes in parameters")
    # Arguments are an object, whether or not the schema says so.
    schema = function.get("parameters") or {"properties": {}, "additionalProperties": False}
    schema = schema if "type" in schema else {"type": "object", **schema}
    read = {"name": function["name"], "description": function.get("description"), "parameters": json_text(schema)}
    if function is tool:
        return read
    members = {key: None if key in read else value for key, value in function.items() if value is not None}
    return {**read, "layout": json_text({**tool, "function": members})}


def _reply(composition: dict[str, Any], answer: Constraint | None, text: str) -> Reply:
    parser = ReplyParser(composition, answer)
    parts = {"reasoning": "", "content": ""}
    calls: list[list[str]] = []
    for kind, piece in parser.push(text) + parser.finish():
        if kind == "call":
            calls.append([piece, ""])
        elif kind == "arguments":
            calls[-1][1] += piece
        else:
            parts[kind] += piece
    value = answer.parse(parts["content"]) if answer and not calls else None
    return Reply(**parts, tool_calls=[ToolCall(name, json.loads(arguments)) for name, arguments in calls], value=value)
