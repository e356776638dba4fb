"""The report on matched files."""

import functools
from collections.abc import Mapping

from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.sampling.options import Sampling
from dalilite.cli.check.media import media_by_names
from dalilite.cli.check.statistics import Report
from dalilite.cli.check.survey import Survey, other_sizes
from dalilite.operators.readers.io.matching import Matched
from dalilite.operators.readers.io.storage import Storage
from dalilite.operators.readers.matched import reader_of


def report_on_matched(patterns: Mapping[str, str], threads: int | None) -> Report:
    """Decode the files of every whole sample, and list the others."""
    matched = Matched(patterns, Storage(None), is_strict=False)

    def read(place: int) -> DataNode:
        return reader_of(lambda: matched, len(patterns), Sampling())[place]

    surveys = [Survey(functools.partial(read, place), threads) for place in range(len(patterns))]
    columns = {}
    unreadable = []
    for name, files, survey in zip(patterns, matched.members, surveys, strict=True):
        columns[name] = survey.run(media_by_names(files))
        unreadable += survey.unreadable(files.name)
    # Masks are often equal by right, such as empty ones, so only the first files are compared.
    duplicates = surveys[0].duplicates(matched.members[0].name)
    return {
        "samples": len(matched),
        "columns": columns,
        "unmatched": [{"file": path, "pattern": pattern} for path, pattern in matched.unmatched],
        "other_sizes": list(map(matched.locate, other_sizes(surveys))),
        "duplicates": duplicates,
        "unreadable": unreadable,
    }
