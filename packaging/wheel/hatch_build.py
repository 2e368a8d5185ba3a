"""Puts the folder that RAILMASK_PROGRAM names into the wheel, and tags the wheel for this platform."""

import os
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class AddProgram(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The first tag names this machine's C library or system, which is the oldest that the binary is sure to run on.
        platform = next(tag for tag in platform_tags() if not tag.startswith("linux_"))
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)
        build_data["force_include"][os.environ["RAILMASK_PROGRAM"]] = "railmask_cli/program"
