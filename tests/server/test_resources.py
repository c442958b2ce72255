"""The open file limit of a serving process, and the memory of a finished request."""

import resource
import sys
import weakref

import psutil
import pytest

from gateway.core.context import RequestContext
from gateway.telemetry import finish_request

WITH_FEW_FILES = """
import resource
from gateway.cli import main
resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))
main()
"""


class Body:
    def on_end(self, context):
        self.seen = context.id


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows the limits of another process")
def test_the_soft_limit_on_open_files_is_raised_as_far_as_the_hard_one_allows(serve):
    hard = min(1000, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    gateway = serve({}, program=("-c", WITH_FEW_FILES.format(hard=hard)))
    assert psutil.Process(gateway.child.pid).rlimit(resource.RLIMIT_NOFILE) == (hard, hard)


def test_a_finished_request_releases_its_on_end_callbacks():
    context, body = RequestContext(), Body()
    context.on_end.append(body.on_end)
    finish_request(context, "POST", "/responses", 200)
    assert body.seen == context.id
    reference = weakref.ref(body)
    del body
    assert reference() is None
