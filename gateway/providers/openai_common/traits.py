"""Traits: the ways in which servers differ, as data that a profile can override."""

from typing import TypeVar

import msgspec

from gateway.core.errors import unsupported
from gateway.core.profile import Facts
from gateway.core.selection import Selection


class CommonTraits(msgspec.Struct, frozen=True, kw_only=True):
    options: str = ""  # The optional parameters that the server takes, by their names in `Options`.
    default_effort: str | None = None  # How hard the model reasons when it is not told.
    samples_while_reasoning: bool = True
    replay_reasoning: bool = True
    strict_tools: bool = False
    urls: bool = False  # The server fetches attachments by itself.
    file_ids: bool = False

    @classmethod
    def defaults(cls) -> Facts:
        return Facts(traits=msgspec.structs.asdict(cls()))


T = TypeVar("T", bound=CommonTraits)


def traits_of(selection: Selection, shape: type[T]) -> T:
    try:
        return msgspec.convert(selection.traits, shape)
    except msgspec.ValidationError as error:
        raise unsupported("model", f"A trait of this alias is wrong. Mend the profile file: {error}.") from None
