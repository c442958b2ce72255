"""What the status page shows of the database: sums, the latest requests and the keys. It holds no content."""

import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from gateway.access.usage.rows import row_as_dict
from gateway.store.access_rows import UsageFilter

if TYPE_CHECKING:
    from sqlalchemy import Connection

# The seconds of one step of a chart, and the number of steps.
SPANS = {"hour": (60, 60), "day": (1800, 48), "week": (4 * 3600, 42), "month": (86_400, 30)}
_RECENT_ROWS = 50


def overview(connection: "Connection", span: str, failed: bool) -> dict[str, Any]:
    from gateway.store import keys, usage

    now = time.time()
    step, steps = SPANS[span]
    row_filter = UsageFilter(since=(int(now) // step - steps + 1) * step)
    recent = usage.latest(connection, replace(row_filter, failed=failed), _RECENT_ROWS)
    return {
        "since": row_filter.since,
        "step": step,
        "steps": steps,
        "series": usage.totals(connection, row_filter, ["time"], step),
        "by_key": usage.totals(connection, row_filter, ["key"]),
        "by_alias": usage.totals(connection, row_filter, ["alias"]),
        "recent": [row_as_dict(replace(row, tool_content=None)) for row in recent],
        "keys": [
            {"name": key.name, "state": key.state(now), "terms": asdict(key.terms), "spent": key.spent_by(now)}
            for key in keys.list_all(connection)
        ],
    }
