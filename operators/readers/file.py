"""`fn.readers.file`."""

from collections.abc import Sequence

from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.sampling import Sampling
from dalilite.stage import Stage

from .file_list import HINTS, PathName, file_lister
from .listing import Listing, Tree, in_folder
from .reading import Unread
from .storage import Options


@operator(family="fn.readers", hints=HINTS)
def file(
    *,
    file_root: PathName | None = None,
    file_list: PathName | None = None,
    files: Sequence[PathName] | None = None,
    labels: Sequence[int] | None = None,
    file_filters: Sequence[str] | None = None,
    dir_filters: Sequence[str] | None = None,
    case_sensitive_filter: bool = False,
    storage_options: Options = None,
    sampling: Sampling,
) -> list[DataNode]:
    """Read whole files, with their labels.

    Args:
        file_root: A folder with a subfolder for each class, searched to any depth. Classes are
            numbered in byte order, empty ones too. A folder of files alone gives label 0. With
            `file_list` or `files`, this is what their names are relative to.
        file_list: A text file with a name and a label on each line. Names are relative to the
            list unless `file_root` is given.
        files: The names themselves.
        labels: A label for each of `files`; by default, its index.
        file_filters: Patterns such as ``"*.jpg"`` for searching `file_root`. The default is the
            usual suffixes of images and audio.
        dir_filters: Patterns for the class folders. With these, loose files are left out.
        case_sensitive_filter: Whether the patterns tell upper from lower case.
        storage_options: For URLs such as ``s3://bucket/train``, fsspec's options.

    Returns:
        Each file's uint8 bytes, and its int32 label of shape ``(1,)``.
    """

    def search(tree: Tree) -> Listing:
        return Listing.of(in_folder(tree, file_filters, dir_filters, case_sensitive_filter))

    listed = file_lister(file_root, file_list, files, labels, storage_options, search)
    return Node(_set_up, num_outputs=2, reader=(listed, sampling)).outputs()


def _set_up(stage: Stage) -> tuple[Unread, Batch]:
    return Unread(stage, stage.state), Batch.of(stage.state.labels[stage.indices, None])
