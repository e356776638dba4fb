"""A report as lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from dalilite.cli.check.statistics import Report
from dalilite.cli.console import describe_passed_over

_MOST_SHOWN = 10


def _listed(values: Mapping[Any, Any]) -> str:
    """Named counts, which are exact, or measures, which are rounded."""
    items = [
        f"{name} {value:,}" if isinstance(value, int) else f"{name} {value:,.6g}"
        for name, value in values.items()
    ]
    if len(items) > _MOST_SHOWN:
        items[_MOST_SHOWN:] = [f"and {len(items) - _MOST_SHOWN} more"]
    return ", ".join(items)


def _statistics(report: Report) -> Iterator[str]:
    for kind in filter(report.__contains__, ("images", "audio", "videos")):
        (_, count), *facts = report[kind].items()
        yield f"{kind.capitalize()}: {count:,}"
        for name, value in facts:
            if name in ("channels", "sample_rates"):
                value = {f"{key} in": files for key, files in value.items()}
            if isinstance(value, dict):
                shown = _listed(value)
            else:
                shown = ", ".join(f"{number:.4g}" for number in value)
            yield f"  {name.replace('_', ' ')}: {shown}"


def _column(name: str, report: Report) -> Iterator[str]:
    yield f"Column {name}: {report.get('error') or report.get('type', 'files')}"
    if "bad_cells" in report:
        yield f"  Empty or bad: {report['bad_cells']:,}, the first in {report['first_bad_cell']}"
    yield from (f"  {line}" for line in _statistics(report))


def _section(title: str, items: list[str], most: int | None = None) -> Iterator[str]:
    yield f"{title}: {len(items):,}"
    yield from (f"  {item}" for item in items[:most])


def _failure(failure: Mapping[str, str]) -> str:
    column = f", column {failure['column']}" if "column" in failure else ""
    return f"{failure['file']}{column}: {failure['error']}"


def lines_of(report: Report) -> Iterator[str]:
    """Whichever parts the report has."""
    for unit in filter(report.__contains__, ("files", "rows", "samples")):
        yield f"{unit.capitalize()}: {report[unit]:,}"
    if "passed_over" in report:
        yield describe_passed_over(report["passed_over"])
    if classes := dict(sorted(report.get("classes", {}).items(), key=lambda item: item[1])):
        yield f"Classes: {len(classes)}, from the smallest: {_listed(classes)}"
    yield from _statistics(report)
    for name, column in report.get("columns", {}).items():
        yield from _column(name, column)
    if report.get("other_sizes"):
        yield from _section(
            "Samples whose images differ in size", report["other_sizes"], _MOST_SHOWN
        )
    groups = [" = ".join(group) for group in report["duplicates"]]
    yield from _section("Groups of files with the same bytes", groups)
    if "unmatched" in report:
        lone = [f"{one['file']}: none in {one['pattern']}" for one in report["unmatched"]]
        yield from _section("Without a partner", lone)
    yield from _section("Unreadable", list(map(_failure, report["unreadable"])))
