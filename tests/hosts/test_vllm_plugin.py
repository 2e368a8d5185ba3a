"""What the entry point does to vLLM, each time in a process of its own."""

import subprocess
import sys

import pytest

START = """
import importlib.metadata, sys
real = importlib.metadata.version
importlib.metadata.version = lambda name: sys.argv[1] if name == "vllm" else real(name)

from vllm.config import StructuredOutputsConfig
from vllm.plugins import load_general_plugins
from vllm.sampling_params import SamplingParams
from vllm.v1.structured_output import StructuredOutputManager, backend_xgrammar

def parts():
    return [dict(vars(part)) for part in (SamplingParams, StructuredOutputManager, backend_xgrammar)]

def refuses(cause, work):
    try:
        work()
    except Exception as error:
        return cause in str(error)
"""


def run(script, *arguments):
    subprocess.run([sys.executable, "-c", START + script, *arguments], check=True)


def test_nothing_is_patched_until_railmask_is_chosen():
    script = """
before = parts()
load_general_plugins()
assert StructuredOutputsConfig().backend == "auto"
assert refuses("only supported", lambda: StructuredOutputsConfig(backend="outlines", disable_any_whitespace=True))
assert refuses("Input should be", lambda: StructuredOutputsConfig(backend="other"))
assert parts() == before and "railmask.vllm.backend" not in sys.modules

StructuredOutputsConfig(backend="railmask")
assert parts() != before
"""
    run(script, "0.36.0+cu130")


@pytest.mark.parametrize("version", ["0.37.0", "0.36.1.dev5+g1234"])
def test_an_unknown_version_is_left_alone_and_refused_if_railmask_is_chosen(version):
    script = """
before = parts(), dict(vars(StructuredOutputsConfig))
load_general_plugins()
assert (parts(), dict(vars(StructuredOutputsConfig))) == before

import railmask.vllm
cause = f"knows only its 0.36 releases; this is vLLM {sys.argv[1]}"
assert refuses(cause, railmask.vllm.config)
for flags in (["--structured-outputs-config.backend", "railmask"], ['{"backend": "railmask"}']):
    sys.argv[2:] = flags
    assert refuses(cause, railmask.vllm.register)
"""
    run(script, version)
