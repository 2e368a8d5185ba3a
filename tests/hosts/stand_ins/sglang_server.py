"""SGLang's own server, with its model in plain PyTorch on the CPU.

On a device that it does not know, SGLang imports one GPU kernel from vLLM, which it then never calls.
"""

import runpy
import sys
import types

sys.modules["vllm._custom_ops"] = types.SimpleNamespace(rotary_embedding=None)

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
