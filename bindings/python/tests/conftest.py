import json
import os
import subprocess
from pathlib import Path

import pytest

import railmask
from support import MODEL, ROOT

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def runner():
    """Runs the `railmask` command, and returns what it printed."""
    binary = os.environ.get("RAILMASK_BIN", ROOT / "target/debug/railmask")
    return lambda *arguments: subprocess.run([binary, *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="session")
def gguf(runner):
    return runner("pull").strip()


@pytest.fixture(scope="session")
def model_folder():
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            MODEL, allow_patterns=["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
        )
    )


@pytest.fixture(scope="session")
def tokenizer(model_folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model_folder, padding_side="left")


@pytest.fixture(scope="session")
def model(model_folder):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model_folder, dtype="float32")


@pytest.fixture(scope="session")
def llm(gguf):
    from llama_cpp import Llama

    return Llama(gguf, n_ctx=256, n_threads=1, n_threads_batch=1, seed=1, verbose=False)


@pytest.fixture(scope="session")
def vocabulary(model_folder):
    return railmask.Vocabulary.from_file(model_folder / "tokenizer.json")


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("RAILMASK_DATA", ROOT.parent / "shared"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"there is no public data in {folder}")
    return folder


@pytest.fixture(scope="session")
def poem_schema():
    return json.loads((ROOT / "examples/poem.schema.json").read_text())
