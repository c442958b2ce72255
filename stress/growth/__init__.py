"""How time and memory grow with the input size, and how much load one process can handle."""

from stress.growth import capacity, scaling


def run(options):
    yield from scaling.check(options)
    if options.wants("large request"):
        yield from capacity.large_request(options)
    if options.wants("many streams"):
        yield from capacity.many_streams(options)
