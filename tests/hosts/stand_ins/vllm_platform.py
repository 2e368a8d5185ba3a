"""A device for `vllm_worker.py`, which vLLM finds as it would that of any hardware's plugin."""

from vllm.platforms.interface import Platform, PlatformEnum


class StandIn(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.distributed_executor_backend = "vllm_worker.Executor"


def find():
    return "vllm_platform.StandIn"
