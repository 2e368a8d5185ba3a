"""Railmask as vLLM's back end for structured outputs.

    vllm serve MODEL --structured-outputs-config.backend railmask

    llm = vllm.LLM(MODEL, structured_outputs_config=railmask.vllm.config())

Importing this package imports neither vLLM nor Railmask's native module.
"""

from .patch import config, register

__all__ = ["config", "register"]
