"""``--format webdataset``."""

import io
import tarfile

from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.faults import Unstorable
from dalilite._jit import ceil_div
from dalilite.cli.batches import Batches
from dalilite.cli.folder import Folder, Record
from dalilite.cli.manifest import Row
from dalilite.cli.options import Saving
from dalilite.cli.writers.base import Columns, Writer, as_text, in_file_name
from dalilite.operators.readers.io.members import LABEL_SUFFIX, NO_LABEL
from dalilite.operators.readers.io.tar import Member
from dalilite.operators.readers.io.tar_archives import TarArchives


class ShardWriter(Writer):
    """Tar archives, in which each input's number is the key of its arrays and numbers.

    If the input lies in an archive too, its sample's other files, such as a caption, come along.
    """

    def __init__(self, batches: Batches, folder: Folder, saving: Saving, columns: Columns) -> None:
        super().__init__(batches, folder, saving, columns)
        self.batches_per_unit = ceil_div(saving.shard_size or 1, batches.size)
        self._array_suffixes = [
            self.array_name("", number, ".npy")[1:] for number in range(len(self.columns.arrays))
        ]
        self._number_suffixes = {
            index: LABEL_SUFFIX if column == "label" else f"{in_file_name(column) or index}.txt"
            for index, column in self.columns.numbers
        }

    def paths(self, unit: int) -> list[str]:
        return [f"shard-{unit:06}.tar"]

    def carried(self, index: int) -> dict[str, Member]:
        dataset = self.batches.dataset
        if not isinstance(dataset, TarArchives):
            return {}
        companions = dataset.companions(index)
        own = {*self._array_suffixes, *self._number_suffixes.values()}
        if LABEL_SUFFIX in own and dataset.labels is not None and dataset.labels[index] != NO_LABEL:
            companions.pop(LABEL_SUFFIX, None)  # The label that is written was read from it.
        carried = {}
        for suffix, member in companions.items():
            free = suffix  # A companion gives way to a file that we write under its suffix.
            while free in own or (free != suffix and free in companions):
                free = f"input.{free}"
            carried[free] = member
        return carried

    def _carried_contents(self, index: int) -> dict[str, bytes]:
        dataset = self.batches.dataset
        if not isinstance(dataset, TarArchives):
            return {}
        carried = self.carried(index)
        try:
            return {suffix: dataset.read_companion(index, one) for suffix, one in carried.items()}
        except FileNotFoundError as error:
            raise Unstorable(str(error)) from None

    def write(self, unit: int) -> SetUp[Record]:
        (path,) = self.paths(unit)
        rows = []
        with self.folder.writing(path) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for number in self.batch_numbers(unit):
                    rows += yield from self._append(archive, path, number)
            return {"files": {path: file.tell()}, "rows": rows}

    def _append(self, archive: tarfile.TarFile, path: str, number: int) -> SetUp[list[Row]]:
        batch = yield from self.batches.compute(number)
        encoders = yield from self.encoders(batch)

        def key(member: int) -> str:
            return f"{batch.indices[member]:09}"

        def append(row: int) -> None:
            encoded = (b"".join(encode(row)) for encode in encoders)
            files = dict(zip(self._array_suffixes, encoded, strict=True))
            for index, suffix in self._number_suffixes.items():
                files[suffix] = as_text(batch.outputs[index], row).encode()
            files |= self._carried_contents(batch.indices[batch.members[row]])
            for suffix, content in files.items():
                member = tarfile.TarInfo(f"{key(batch.members[row])}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

        yield from self._each(batch, append, serial=True)
        return self._rows(batch, lambda member: f"{path}:{key(member)}")
