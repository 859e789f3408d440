# mypy: ignore-errors
"""Keeps the `lyman` script out of a wheel, which does not hold this folder. Only Hatch loads it."""

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WithoutTheCommand(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        if version != "editable":
            self.metadata.core.scripts.pop("lyman", None)
