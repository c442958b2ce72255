"""Decoding for APIs whose clients update themselves and add fields often: an unknown field is ignored under a rule.

An unknown `type` is still refused, and so is a field that chooses a destination or a credential.
"""

import logging
import re

from gateway.core import rules
from gateway.core.turn import UnsupportedField
from gateway.protocols.strict import StrictDecoder, W

_MAX_LOGGED = 200  # Different paths. A client must not be able to fill the log or the memory.
_INDEX = re.compile(r"\[\d+\]")

log = logging.getLogger("gateway")


class LenientDecoder(StrictDecoder[W]):
    accepts_python_names = True

    def __init__(self, wire: type[W]) -> None:
        super().__init__(wire)
        self._logged: set[str] = set()

    def _handle_unknown_field(self, path: str) -> UnsupportedField:
        if len(self._logged) < _MAX_LOGGED and (name := _INDEX.sub("[]", path)) not in self._logged:
            self._logged.add(name)
            log.warning("A request has the unknown field %s, which is not sent to the provider.", name)
        return UnsupportedField(path, rules.UNKNOWN_FIELD)
