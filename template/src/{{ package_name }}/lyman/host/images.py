"""Reads an image file into a part of a user message."""

import re
from base64 import b64encode
from os import PathLike

from ..codec import JSON
from . import SetupError

MAX_IMAGE_BYTES = 20 * 2**20

# By content, as servers check the type against the bytes and file names are often wrong.
_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
}


def image_part(path: str | PathLike[str]) -> JSON:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_IMAGE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read the image {path}: {error.strerror}.") from None
    if len(data) > MAX_IMAGE_BYTES:
        raise SetupError(f"The image {path} is over {MAX_IMAGE_BYTES >> 20} MiB. Scale it down.")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            url = f"data:image/{kind};base64,{b64encode(data).decode()}"
            return {"type": "image_url", "image_url": {"url": url}}
    raise SetupError(f"{path} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
