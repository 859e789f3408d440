"""What the model may call: a look-up in the catalogue of services."""

import tomllib
from importlib.resources import files

from .lyman.tools import Tool, ToolError, tool

CATALOGUE = files("my_agent") / "services.toml"


@tool
def look_up_service(name: str) -> dict[str, str]:
    """Find the team that owns a service, and the first step of its runbook.

    Args:
        name: The service, as the alert names it.
    """
    services: dict[str, dict[str, str]] = tomllib.loads(CATALOGUE.read_text("utf-8"))
    if service := services.get(name.strip().lower()):
        return service
    raise ToolError(f"There is no service {name!r}. The services are: {', '.join(services)}.")


TOOLS: list[Tool] = [look_up_service]
