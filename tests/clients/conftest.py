"""The binary, and one server with the default model for all the tests of the official clients."""

import os
import subprocess
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("RAILMASK_BIN", ROOT / "target/debug/railmask")


@pytest.fixture(scope="session")
def address():
    environment = {name: value for name, value in os.environ.items() if name != "RAILMASK_API_KEY"}
    command = [BINARY, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            log = []
            for line in server.stderr:
                log.append(line)
                if line.startswith("Playground: "):
                    break
            else:
                pytest.fail("the server did not start:\n" + "".join(log))
            yield log[-1].removeprefix("Playground: http://").rstrip("/\n")
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def client(address):
    return openai.OpenAI(base_url=f"http://{address}/v1", api_key="unused", max_retries=0, timeout=120)
