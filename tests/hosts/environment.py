"""Keeps the hosts on this machine, and gives vLLM its stand-in device. Import it before either of them."""

import os
import sys
from pathlib import Path

STAND_INS = Path(__file__).parent / "stand_ins"

sys.path.append(str(STAND_INS))
os.environ.update(
    PYTHONPATH=os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STAND_INS)])),
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    VLLM_NO_USAGE_STATS="1",
    # Without these, the hosts look for the address of a network interface, and listen on that.
    VLLM_HOST_IP="127.0.0.1",
    SGLANG_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    TOKENIZERS_PARALLELISM="false",
)
os.environ.pop("RAILMASK_OPTIONS", None)
