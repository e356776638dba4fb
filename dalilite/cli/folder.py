"""OUT, and the records in its ``.dalilite`` folder that say which files are ours and whole.

Each unit of work has a record. It claims the unit's files before they are written, and gets their
sizes and the manifest's rows afterwards. Files appear only by renaming, so none is ever partial.

One run at a time holds the folder's lock, and only that process writes records. The threads or the
nodes that do a unit write only the files that its record claims. So wherever a run is killed, every
file of ours is listed in some record, and the next run can keep it or delete it.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from dalilite._engine.sampling.dataset import folded
from dalilite._engine.stages.faults import is_bad_output

VERSION = 1
STATE, MANIFEST = ".dalilite", "manifest.csv"
Record = dict[str, Any]


class Folder:
    """An output folder. Paths in it are relative, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self._settings = self.root / STATE / "settings.json"
        self._records = self.root / STATE / "units"
        self._partial = os.path.join(self.root, STATE, "partial")

    @property
    def is_started(self) -> bool:
        """Whether a run has taken this folder."""
        return self._settings.exists()

    @contextlib.contextmanager
    def writing(self, path: str | Path) -> Iterator[IO[bytes]]:
        """A file that gets its name only if the block ends well."""
        partial = os.path.join(self._partial, uuid.uuid4().hex)
        target = os.path.join(self.root, path)
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, target)
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            if isinstance(error, OSError) and error.errno:
                error.filename = target  # The partial file's name would tell the user nothing.
                error.filename2 = None
            raise

    def _save(self, path: Path, value: Record) -> None:
        with self.writing(path) as file:
            file.write(json.dumps(value).encode())

    @contextlib.contextmanager
    def taken(self, settings: Record, results: list[str]) -> Iterator[None]:
        """Hold the folder for a run with these settings, which ends with the files `results`."""
        settings = json.loads(json.dumps({"version": VERSION} | settings))
        if self.is_started:
            self._require_same(settings)
        else:
            self.require_free(results)
        self.require_inside([f"{STATE}/units/0", f"{STATE}/partial/0"])
        self._records.mkdir(parents=True, exist_ok=True)
        # SQLite's is the one file lock that Python has on every platform. It dies with its holder.
        with contextlib.closing(sqlite3.connect(self.root / STATE / "lock", timeout=0)) as lock:
            try:
                lock.execute("pragma journal_mode = off")
                lock.execute("begin exclusive")
            except sqlite3.OperationalError as error:
                raise ValueError(
                    f"cannot lock {self.root}; is another run using it? ({error})"
                ) from None
            shutil.rmtree(self._partial, ignore_errors=True)
            os.makedirs(self._partial, exist_ok=True)
            self._save(self._settings, settings)
            yield
            shutil.rmtree(self._partial, ignore_errors=True)

    def _require_same(self, settings: Record) -> None:
        before = json.loads(self._settings.read_bytes())
        for name, value in settings.items():
            if before.get(name) != value:
                both_values = f": {before.get(name)!s:.300}, not {value!s:.300}"
                shown = "" if name == "pipeline" else both_values  # A pipeline is only digests.
                raise ValueError(
                    f"{self.root} holds a run with another {name}{shown}; use another folder"
                )

    def require_inside(self, paths: Iterable[str]) -> set[str]:
        """Raise if a link would take a path elsewhere. Returns the paths' folders."""
        folders = {os.path.join(self.root, os.path.dirname(path)) for path in paths}
        for folder in folders:
            if not Path(os.path.realpath(folder)).is_relative_to(self.root):
                raise ValueError(f"{folder} is a link that leads out of {self.root}")
        return folders

    def require_free(self, paths: Iterable[str]) -> None:
        """Raise if something that is not ours is in the way."""
        for path in paths:
            if os.path.lexists(place := os.path.join(self.root, path)):
                raise FileExistsError(f"{place} is in the way, and this run did not write it")

    def require_told_apart(self, paths: list[str]) -> None:
        """Raise if the disk takes two paths for one, as it does where it ignores case."""
        if not paths:
            return
        self.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STATE, dir=self.root) as trial:
            for path in paths:
                place = os.path.join(trial, path)
                if os.path.lexists(place):
                    twin = next(other for other in paths if folded(other) == folded(path))
                    raise ValueError(
                        f"two inputs would be written to {twin} and {path}, which are one file in "
                        f"{self.root}; rename one, or use --format webdataset or memmap"
                    )
                try:
                    os.makedirs(os.path.dirname(place), exist_ok=True)
                    open(place, "wb").close()
                except OSError as error:
                    if not is_bad_output(error):  # Such an input fails alone, in its turn.
                        raise

    def claim(self, unit: int, paths: list[str]) -> None:
        """Make the files of a unit ours."""
        self.require_inside(paths)
        self.require_free(paths)
        self._save(self._record(unit), {"files": dict.fromkeys(paths)})

    def complete(self, unit: int, record: Record) -> None:
        """Note that a unit is done."""
        self._save(self._record(unit), record)

    def _record(self, unit: int) -> Path:
        return self._records / f"{unit}.json"

    def units(self) -> list[int]:
        """The units that have a record."""
        return sorted(int(path.stem) for path in self._records.glob("[0-9]*.json"))

    def record(self, unit: int) -> Record:
        """A unit's `files` with their sizes; and, once it is done, its `digest` and its `rows`."""
        record: Record = json.loads(self._record(unit).read_bytes() or '{"files": {}}')
        return record

    def has_whole(self, files: dict[str, int]) -> bool:
        """Whether some files are still there, with their sizes."""
        try:
            return all(
                os.stat(os.path.join(self.root, path)).st_size == size
                for path, size in files.items()
            )
        except OSError:
            return False

    def discard(self, unit: int) -> None:
        """Delete a unit's files, and then its record."""
        paths = self.record(unit)["files"]
        folders = self.require_inside(paths)
        for path in paths:
            if os.path.isfile(place := os.path.join(self.root, path)):
                os.unlink(place)
        for folder in folders:
            with contextlib.suppress(OSError):
                os.removedirs(folder)  # Only while they are empty, and the root never is.
        self._record(unit).unlink()
