"""JSON, records and typed values. This folder is the only importer of msgspec."""

from .json import JSON, decode, encode, to_text
from .record import Record

__all__ = ["JSON", "Record", "decode", "encode", "to_text"]
