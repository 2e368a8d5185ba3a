"""The two hosts cannot share an environment. The tests of the one that is installed are run."""

from importlib.util import find_spec

import environment  # noqa: F401
import pytest
from model import write_model

HOST = "vllm" if find_spec("vllm") else "sglang"
collect_ignore_glob = (
    ["test_sglang*"] if HOST == "vllm" else ["test_vllm*", "test_structural_tags.py", "test_grammars.py"]
)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("model")))
