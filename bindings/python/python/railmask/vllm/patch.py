"""Every change that Railmask makes to vLLM, which has no registry of back ends.

`register` only makes `railmask` a valid name in the settings. The rest is patched in when settings with that name are
made, or reach another process.
"""

import functools
import re
import sys
from importlib.metadata import version
from typing import Any, Literal

NAME = "railmask"
SERIES = "0.36"


def _knows_version() -> bool:
    # Development builds and release candidates are left out: they are cut from the branch of the next series.
    return re.fullmatch(rf"{re.escape(SERIES)}\.\d+(\.post\d+)?(\+.*)?", version("vllm")) is not None


def _require_known_version() -> None:
    if not _knows_version():
        raise RuntimeError(
            f"Railmask patches vLLM, and knows only its {SERIES} releases; this is vLLM {version('vllm')}. "
            f"Install 'vllm=={SERIES}.*', upgrade Railmask, or choose another back end."
        )


def register() -> None:
    """vLLM's entry point. It leaves a version that it does not know alone, unless the command line asks for Railmask."""
    if re.search(rf"backend\W+{NAME}\b", " ".join(sys.argv[1:])):
        _require_known_version()
    if _knows_version():
        _allow_name()


def config(**settings: Any) -> Any:
    """A `StructuredOutputsConfig` with Railmask as its back end, for `vllm.LLM`, which reads its settings before it
    loads any plugin. The keywords are that class's."""
    _require_known_version()
    _allow_name()
    from vllm.config import StructuredOutputsConfig

    return StructuredOutputsConfig(**{**settings, "backend": NAME})


def _unpickle(settings: dict[str, Any]) -> Any:
    return config(**settings)


@functools.cache
def _allow_name() -> None:
    from pydantic.dataclasses import rebuild_dataclass
    from vllm.config import StructuredOutputsConfig as Config

    validator = Config.__pydantic_decorators__.model_validators["_validate_structured_output_config"]
    validate_others = validator.func

    def validate(self: Any) -> Any:
        if self.backend != NAME:
            return validate_others(self)
        _install()
        return self

    def reduce(self: Any, protocol: int) -> Any:
        # The settings reach the engine's process by pickle, which runs no validator.
        return (_unpickle, (vars(self),)) if self.backend == NAME else object.__reduce_ex__(self, protocol)

    field = Config.__dataclass_fields__["backend"]
    field.type = Config.__annotations__["backend"] = field.type | Literal["railmask"]
    Config.__pydantic_fields__["backend"].annotation = field.type
    validator.func, Config.__reduce_ex__ = validate, reduce
    rebuild_dataclass(Config, force=True)


@functools.cache
def _install() -> None:
    from pydantic.dataclasses import rebuild_dataclass
    from vllm.config import VllmConfig
    from vllm.sampling_params import SamplingParams
    from vllm.v1.structured_output import StructuredOutputManager as Manager
    from vllm.v1.structured_output import backend_xgrammar

    validate_request = SamplingParams._validate_structured_outputs
    validate_grammar = backend_xgrammar.validate_xgrammar_grammar
    init_manager, create_grammar, fill_each = Manager.__init__, Manager._create_grammar, Manager.grammar_bitmask

    def _validate_structured_outputs(params: Any, model_config: Any, settings: Any, tokenizer: Any) -> None:
        validate_request(params, model_config, settings, tokenizer)
        if settings is not None and settings.backend == NAME and params.structured_outputs is not None:
            params.structured_outputs._backend = NAME

    def validate_xgrammar_grammar(params: Any) -> None:
        # vLLM also asks XGrammar about requests for a back end that it does not know, and before one is chosen.
        # Railmask judges those in the engine, where a refusal becomes that request's 400.
        if params.structured_outputs is not None and params.structured_outputs._backend not in (None, NAME):
            validate_grammar(params)

    def __init__(manager: Any, vllm_config: Any) -> None:
        init_manager(manager, vllm_config)
        if vllm_config.structured_outputs_config.backend == NAME and not vllm_config.model_config.skip_tokenizer_init:
            from .backend import Backend

            backend = Backend(vllm_config, manager.tokenizer, vllm_config.model_config.get_vocab_size())
            manager.backends[NAME] = backend

    def _create_grammar(manager: Any, request: Any, backend: Any) -> Any:
        if NAME not in manager.backends:
            return create_grammar(request, backend)
        reasoner = None if manager.enable_in_reasoning else manager._get_reasoner(request)
        return manager.backends[NAME].compile_request(request, reasoner)

    def grammar_bitmask(manager: Any, requests: Any, ids: list[str], drafts: Any) -> Any:
        # The manager's loop takes longer than the masks do. It is left to allocate the tensor, and to follow drafts.
        backend, bitmask = manager.backends.get(NAME), manager._grammar_bitmask
        if backend is None or bitmask is None or not ids or manager.vllm_config.num_spec_tokens_for_verification:
            return fill_each(manager, requests, ids, drafts)
        return backend.fill_batch([requests[name].structured_output_request.grammar for name in ids], bitmask)

    rebuild_dataclass(VllmConfig, force=True)  # It holds a copy of the old validator.
    SamplingParams._validate_structured_outputs = _validate_structured_outputs
    backend_xgrammar.validate_xgrammar_grammar = validate_xgrammar_grammar
    Manager.__init__, Manager._create_grammar, Manager.grammar_bitmask = __init__, _create_grammar, grammar_bitmask
