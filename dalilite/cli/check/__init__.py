"""`dalilite check`."""

import json

from dalilite.cli.check.files import report_on_files
from dalilite.cli.check.matched import report_on_matched
from dalilite.cli.check.printing import lines_of
from dalilite.cli.console import printable
from dalilite.cli.options import Choices
from dalilite.operators.readers.io.inputs import Input, Kind
from dalilite.operators.readers.io.table_formats import TableChoices, require_pyarrow

__all__ = ["check_data"]


def check_data(paths: list[str], as_json: bool, threads: int | None, choices: Choices) -> bool:
    """Print the report, and return whether every file could be read, and has its partners."""
    data = Input.of(paths, TableChoices(*choices))
    if data.kind is Kind.TABLE:
        require_pyarrow("checking a table")
        from dalilite.cli.check.table import report_on_table

        report = report_on_table(data, threads)
    elif data.matched:
        report = report_on_matched(data.matched, threads)
    else:
        report = report_on_files(data, threads)
    print(json.dumps(report, indent=2) if as_json else "\n".join(map(printable, lines_of(report))))
    return not (report["unreadable"] or report.get("unmatched"))
