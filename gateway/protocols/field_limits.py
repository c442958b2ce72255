"""Fields whose limits are the same in every protocol."""

from typing import Annotated

from msgspec import Meta

MAX_NAME_LENGTH = 1024
MAX_STOPS, MAX_STOP_LENGTH = 16, 256  # The gateway may have to search each piece of a reply for each of them.

DeclaredName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Stop = Annotated[str, Meta(max_length=MAX_STOP_LENGTH)]
Stops = Annotated[list[Stop], Meta(max_length=MAX_STOPS)]
