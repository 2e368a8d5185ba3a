"""Runs every example of the references of the HTTP API, its protocols and the websocket, as it is printed there."""

import json
import re
import subprocess
import sys

import pytest
from websockets.sync.client import connect

from conftest import ROOT


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    "example", blocks("http.md", "sh") + blocks("protocols.md", "sh"), ids=lambda example: example.split()[1]
)
def test_a_curl_example_gets_a_200(address, example):
    script = 'curl() { command curl --silent --fail --noproxy "*" "$@"; }\n' + example
    command = ["sh", "-ec", script.replace("127.0.0.1:7245", address)]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    assert output
    assert not re.search(r'"error":(?!null)', output)


@pytest.mark.parametrize(
    "example", blocks("http.md", "python") + blocks("websocket.md", "python"), ids=lambda example: len(example)
)
def test_a_python_example_runs(address, example):
    command = [sys.executable, "-c", example.replace("127.0.0.1:7245", address)]
    assert subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout


def test_the_conversation_on_the_websocket_goes_as_shown(address):
    """A line that starts with `>` is sent. One with `<` is the next message, of which it shows some fields."""
    with connect(f"ws://{address}/ws/v1", proxy=None) as socket:
        for line in re.split(r"\n(?=[<>])", blocks("websocket.md", "text")[0]):
            if line[0] == ">":
                socket.send(line[1:])
            else:
                shown = json.loads(line[1:].replace(", …", ""))
                assert part_of(shown, json.loads(socket.recv(120))) == shown


def part_of(shown, message):
    return {key: part_of(value, message[key]) for key, value in shown.items()} if isinstance(shown, dict) else message
