"""The JSON of requests and answers."""

import base64
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

from orthanc_cbir.engine.errors import ApiError

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Excerpt(Answer):
    """Labels and text of a diagnosis."""

    Labels: list[str]
    Text: str


def decode_file(text: str) -> bytes:
    """Decode base64, with the line breaks or the data URL's prefix that tools and browsers add."""
    try:
        return base64.b64decode(re.sub(r"^data:[^,]*,|\s+", "", text), validate=True)
    except ValueError:
        raise ApiError(400, "BadRequest", "Image must be a file in base64.") from None
