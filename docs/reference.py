"""An MkDocs hook that writes the operator reference from the declarations."""

import inspect
import itertools
import re

from mkdocs.structure.files import File

from dalilite import fn
from dalilite._engine.declaring.declare import DECLARATIONS
from dalilite.fn import _aliases as aliases
from dalilite.fn import _catalogue as catalogue

_SECTION = re.compile(r"^(?:Other )?(Args|Returns|Raises):\n", re.MULTILINE)
_INTRODUCTION = """# Operator reference

Inputs come before the `/`, and options are given by name. One whose type includes `DataNode` may
vary by sample. Every operator also takes `device`, `name` and `preserve`.
"""


def _signature(path, operator):
    def shown(parameter):
        default = getattr(parameter.default, "name", None)
        text = re.sub(r"\b(?:dalilite|collections|typing|numpy|os)\.(?:\w+\.)*", "", str(parameter))
        return re.sub(r"<.*>$", f"types.{default}", text)

    lines = []
    parameters = inspect.signature(operator).parameters.values()
    for kind, group in itertools.groupby(parameters, lambda one: one.kind):
        lines += map(shown, group)
        lines += ["/"] * (kind is inspect.Parameter.POSITIONAL_ONLY)
    return "\n".join([f"fn.{path}(", *(f"    {line}," for line in lines), ")"])


def _entry(path, operator):
    summary, *sections = _SECTION.split(inspect.getdoc(operator))
    parts = [f"## {path}", f"```python\n{_signature(path, operator)}\n```", summary]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        text = re.sub(r"^    ", "", text, flags=re.MULTILINE)
        listed = re.sub(r"^(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
        parts.append(listed if title == "Args" else f"{title}: {text}")
    hints = ", ".join(f"`{one}`" for one in sorted(DECLARATIONS[operator].hints))
    parts.append(f"Accepted, with no effect: {hints}.")
    if older := [f"`{old}`" for old, new in aliases.OPERATORS.items() if new == path]:
        parts.append(f"Older names: {', '.join(older)}.")
    return "\n\n".join(parts)


def on_files(files, config):
    entries = itertools.starmap(_entry, catalogue.current(fn).items())
    content = "\n\n".join([_INTRODUCTION, *entries])
    files.append(File.generated(config, "reference.md", content=content))
    return files
