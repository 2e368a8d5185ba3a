"""The binary, and servers with the default model for all the tests of the official clients."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("RAILMASK_BIN", ROOT / "target/debug/railmask")
KEY = "a-key-for-the-tests"

# A client is to reach the tests' servers and nothing else, and to send no key but theirs. DSPy would fetch a price list.
for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_"))]:
    del os.environ[name]
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "true", "OTEL_SDK_DISABLED": "true", "no_proxy": "*", "NO_PROXY": "*"}

# The default model was not trained to think, so this template opens a think block for it.
THINKING_TEMPLATE = """
{%- for message in messages %}<|im_start|>{{ message.role + '\\n' }}
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}<|im_end|>{{ '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}<think>
{%- if enable_thinking is false %}</think>{% endif %}
{%- endif %}"""


@contextmanager
def serve(*flags):
    environment = {name: value for name, value in os.environ.items() if name != "RAILMASK_API_KEY"}
    command = [BINARY, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            log = []
            for line in server.stderr:
                log.append(line)
                if line.startswith("Playground: "):
                    break
            else:
                pytest.fail("the server did not start:\n" + "".join(log))
            yield log[-1].removeprefix("Playground: http://").split("/")[0].strip()
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def address():
    with serve() as address:
        yield address


@pytest.fixture(scope="session")
def thinking_address(tmp_path_factory):
    """A server that needs `KEY`, and whose model thinks for a few tokens."""
    template = tmp_path_factory.mktemp("templates") / "thinking.jinja"
    template.write_text(THINKING_TEMPLATE)
    with serve("--chat-template", template, "--think-budget", "4", "--api-key", KEY) as address:
        yield address


@pytest.fixture(scope="session")
def client(address):
    return openai.OpenAI(base_url=f"http://{address}/v1", api_key="unused", max_retries=0, timeout=120)
