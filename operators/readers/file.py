"""`fn.readers.file` and `fn.io.file.read`."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from .io.archives import Archives
from .io.file_list import HINTS, FileList, PathName, file_lister
from .io.inputs import Input
from .io.listing import (
    AUDIO_FILTERS,
    IMAGE_FILTERS,
    VIDEO_FILTERS,
    Listing,
    Tree,
    in_folder,
    matcher,
)
from .io.reading import read_files, whole_files
from .io.storage import Options, Storage
from .io.urls import URL


@operator(family="fn.readers", hints=HINTS, locating=["labels", "storage_options"])
def file(
    *,
    file_root: PathName | None = None,
    file_list: PathName | None = None,
    files: Sequence[PathName] | None = None,
    labels: Sequence[int] | None = None,
    classes: Sequence[str] | None = None,
    file_filters: Sequence[str] | None = None,
    dir_filters: Sequence[str] | None = None,
    case_sensitive_filter: bool = False,
    storage_options: Options = None,
    sampling: Sampling,
) -> list[DataNode]:
    """Read whole files, with their labels.

    Args:
        file_root: A folder with a subfolder for each class, searched to any depth. Classes are
            numbered in byte order with accents composed, empty ones too. A folder of files alone
            gives label 0. With `file_list` or `files`, this is what their names are relative to.
        file_list: A text file with a name and a label on each line. Names are relative to the
            list unless `file_root` is given.
        files: The names themselves.
        labels: A label for each of `files`; by default, its index.
        classes: The classes' names in the order of their labels, such as the `classes` of the
            training pipeline. A folder may lack some, but one of another name is an error. With
            `file_list` or `files`, they name the labels that are given.
        file_filters: Patterns such as ``"*.jpg"`` for searching `file_root`. The default is the
            suffixes of every format of images and audio that is decoded; or those of videos, if
            the files go straight to a video decoder.
        dir_filters: Patterns for the class folders. With these, loose files are left out.
        case_sensitive_filter: Whether the patterns tell upper from lower case.
        storage_options: For URLs such as ``s3://bucket/train``, fsspec's options.

    Returns:
        Each file's uint8 bytes, and its int32 label of shape ``(1,)``.
    """

    def filters() -> Sequence[str]:
        if file_filters is not None:
            return file_filters
        return VIDEO_FILTERS if reading.feeds_videos else IMAGE_FILTERS + AUDIO_FILTERS

    def in_input(data: Input) -> Dataset:
        return data.listed(matcher(filters(), case_sensitive_filter), sampling)

    def search(tree: Tree) -> Listing:
        listing = Listing.of(in_folder(tree, filters(), dir_filters, case_sensitive_filter))
        if not len(listing.labels) and file_filters is None and not reading.feeds_videos:
            raise ValueError(
                f"found no files in {file_root} that match the filters, which by default are those "
                "of images and audio; for others, such as videos, give file_filters"
            )
        if classes is not None and tree.class_names is None:
            raise ValueError(f"classes needs class folders, and {file_root} has only files")
        return listing

    listed: Callable[[], Dataset] = file_lister(
        file_root, file_list, files, labels, storage_options, search
    )
    if isinstance(file_root, Input) and file_list is None and files is None and dir_filters is None:
        listed = functools.partial(in_input, file_root)
    if classes is not None:
        listed = functools.partial(_with_classes, listed, list(map(composed, classes)))
    reading = Node(_set_up, num_outputs=2, reader=(listed, sampling), label_output=1)
    return reading.outputs()


def _with_classes(listed: Callable[[], Dataset], classes: list[str]) -> Dataset:
    """The files, with each class folder's label at its place in `classes`."""
    if len(set(classes)) < len(classes):
        raise ValueError(f"expected distinct names, got classes={classes!r:.200}")
    files = listed()
    if not isinstance(files, FileList | Archives):
        raise ValueError("classes does not apply to a table; use fn.readers.table's categories")
    labels = files.labels
    assert labels is not None
    is_labelled = labels >= 0
    if files.classes is None:
        fits = labels < len(classes)
    else:
        places = {name: place for place, name in enumerate(classes)}
        relabelling = np.array([places.get(name, -1) for name in files.classes], np.int32)
        labels[is_labelled] = relabelling[labels[is_labelled]]
        fits = (labels >= 0) | ~is_labelled
    if not fits.all():
        raise ValueError(
            f"the class of {files.locate(int(fits.argmin()))} is not among the {len(classes)} "
            "classes that were given; add it, or leave its folder out with dir_filters"
        )
    files.classes = classes
    return files


def _set_up(context: OpContext) -> SetUp[tuple[Batch | Unread, Batch]]:
    files = context.state
    if not isinstance(files, FileList | Archives):  # A table, as the command line's INPUT.
        return (yield from files.read_labelled(context))
    assert files.labels is not None
    labels = Batch.of(files.labels[context.indices, None])
    if isinstance(files, Archives):
        return (yield from files.read(context))[0], labels
    return (yield from whole_files(context)), labels


@operator(family="fn.io.file", hints=["dont_use_mmap", "use_o_direct"])
def read(paths: DataNode, /) -> DataNode:
    """The bytes of the local file that each sample names, in UTF-8 bytes."""
    return node(_read, paths, usual=[0.0])


def _read(context: OpContext, paths: Batch, *, usual: list[float]) -> SetUp[Batch]:
    """`usual` carries the guess at a file's size from batch to batch."""
    if paths.dtype not in (np.uint8, np.int8) or paths.ndim != 1:
        raise TypeError(f"expected paths as bytes with 1 axis, got {paths.dtype} with {paths.ndim}")
    if paths.dtype == np.int8:  # As in DALI's examples.
        paths = Batch.cut_from(paths.flat().view(np.uint8), paths.shapes)
    if not paths.flat().all():  # Paths in one array are padded with zeros.
        paths = Batch.borrow([np.trim_zeros(paths[row], "b") for row in range(len(paths))])
    names = paths.flat()
    ends = np.append(0, paths.sizes.cumsum())
    context.require(paths.sizes > 0, lambda _: "expected a path, got no bytes")
    if not names.all():
        raise ValueError("expected no zero byte inside a path")
    files = FileList("", Listing(names, ends, np.zeros(len(paths), np.int32)), Storage(None))
    if files.is_remote:
        url = next(filter(URL.match, map(files.name, range(len(files)))))
        raise ValueError(f"expected the path of a local file, got {url}")
    files.usual_size = usual[0]
    contents = yield from read_files(context, files, np.arange(len(paths)))
    usual[0] = files.usual_size
    return contents
