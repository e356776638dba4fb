"""The formats that have a file for each array."""

import os
import re

from dalilite._engine.pool.work import SetUp
from dalilite.cli.folder import MANIFEST, STATE, Record
from dalilite.cli.options import Format
from dalilite.cli.writers.base import Writer

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z)", re.IGNORECASE)
_NOT_IN_WINDOWS_NAMES = re.compile(r'[<>:"|?*\x00-\x1f]|[. ]\Z')


def _fit_for_windows(part: str) -> str:
    """A name that is no device or drive, and that Windows neither refuses nor shortens."""
    if _WINDOWS_DEVICE.match(part):
        part = f"_{part}"
    return _NOT_IN_WINDOWS_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", part)


def _harmless(part: str) -> str:
    """A list or an archive can name any place. None may lead out of the folder, or to our files."""
    if part in ("..", STATE, MANIFEST):
        part = f"_{part}"
    return _fit_for_windows(part) if os.name == "nt" else part


class FileWriter(Writer):
    """A file for each array, at its input's own path."""

    def _paths(self, index: int) -> list[str]:
        separators = r"[/\\]" if os.name == "nt" else "/"
        parts = re.split(separators, self.batches.dataset.output_name(index))
        stem = "/".join(_harmless(part) for part in parts if part not in ("", "."))
        suffix = f".{self.saving.format}"
        if self.saving.format is not Format.NPY:
            stem = stem.removesuffix(suffix)
        return [self.array_name(stem, number, suffix) for number in range(len(self.columns.arrays))]

    def paths(self, unit: int) -> list[str]:
        return [path for index in self.indices(unit) for path in self._paths(index)]

    def write(self, unit: int) -> SetUp[Record]:
        batch = yield from self.batches.compute(unit)
        paths = {member: self._paths(batch.indices[member]) for member in batch.members}
        made_folders: set[str] = set()
        encoders = yield from self.encoders(batch)

        def save(row: int) -> dict[str, int]:
            sizes: dict[str, int] = {}
            contents = [encode(row) for encode in encoders]
            try:
                for path, content in zip(paths[batch.members[row]], contents, strict=True):
                    if (folder := os.path.dirname(path)) not in made_folders:
                        os.makedirs(self.folder.root / folder, exist_ok=True)
                        made_folders.add(folder)
                    with self.folder.writing(path) as file:
                        sizes[path] = sum(map(file.write, content))
            except OSError:
                # No record will list this input's first files, so they would be in the way later.
                for path in sizes:
                    (self.folder.root / path).unlink(missing_ok=True)
                raise
            return sizes

        saved = yield from self._each(batch, save)
        files = {path: size for row in sorted(saved) for path, size in saved[row].items()}
        return {"files": files, "rows": self._rows(batch, lambda member: paths[member][0])}
