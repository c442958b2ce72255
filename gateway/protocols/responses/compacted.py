"""The reply of `POST /responses/compact`."""

from gateway.core.ids import new_id
from gateway.protocols.base import Json
from gateway.protocols.responses.writer import ResponseWriter


class CompactionWriter(ResponseWriter):
    """`standing` are the items that the summary does not replace."""

    def __init__(self, standing: list[Json]) -> None:
        super().__init__({})
        self._standing = standing

    def collect(self) -> Json:
        response = super().collect()
        return {
            "id": new_id("cmp"),  # Not that of a response, since it cannot be fetched or continued.
            "object": "response.compaction",
            "created_at": response["completed_at"],
            "output": self._standing + response["output"],
            "usage": response["usage"],
        }
