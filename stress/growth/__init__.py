"""How time and memory grow with the job, and what one process can hold."""

from stress.growth import holding, proportion


def run(options):
    yield from proportion.check(options)
    if options.wants("large request"):
        yield from holding.large_request(options)
    if options.wants("many streams"):
        yield from holding.many_streams(options)
