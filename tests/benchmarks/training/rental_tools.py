"""The tools of a made-up bicycle rental."""

from typing import Literal

from .lyman.tools import tool

Station = Literal["harbour", "museum", "university", "station"]
Kind = Literal["city", "electric", "cargo"]


@tool
def count_bikes(station: Station, kind: Kind) -> str:
    """Count the free bikes of one kind at one station."""
    return "3 free"


@tool
def reserve_bike(station: Station, kind: Kind, minutes: int) -> str:
    """Reserve one bike for a ride of so many minutes."""
    return "reserved"


@tool
def cancel_reservation(reservation: str) -> str:
    """Cancel a reservation, given its code, such as R1234."""
    return "cancelled"


@tool
def report_damage(bike: int, part: Literal["brakes", "tyre", "chain", "lights", "saddle"]) -> str:
    """Report a damaged part of the bike with this number."""
    return "reported"


@tool
def send_invoice(month: int, year: int) -> str:
    """Email the customer the invoice of one month, from 1 to 12."""
    return "sent"


@tool
def add_credit(euros: int) -> str:
    """Add credit to the customer's account."""
    return "added"


TOOLS = [count_bikes, reserve_bike, cancel_reservation, report_damage, send_invoice, add_credit]
