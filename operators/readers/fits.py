"""`fn.experimental.readers.fits`."""

from collections.abc import Sequence

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from ..decoders.numpy import as_batch
from .io.file_list import HINTS, PathName, file_lister, matching_files
from .io.fits_images import images_in
from .io.reading import read_files
from .io.storage import Options


@operator(family="fn.experimental.readers", hints=HINTS, locating=["storage_options"])
def fits(
    *,
    file_root: PathName | None = None,
    file_list: PathName | None = None,
    files: Sequence[PathName] | None = None,
    file_filter: str = "*.fits",
    hdu_indices: Sequence[int] = (2,),
    dtypes: Sequence[DALIDataType] | None = None,
    storage_options: Options = None,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """Read images from FITS files. Those that are compressed in tiles need ``dalilite[fits]``.

    An image has its stored type, or the unsigned one that its BZERO stands for. With any other
    BZERO or BSCALE it has floats, and NaN where it was BLANK. The options that name the files are
    those of `fn.readers.numpy`.

    Args:
        hdu_indices: An HDU for each output. The primary one is 1.
        dtypes: For each output, the type to convert to. Without it, all files must have the same.
    """
    if min(hdu_indices, default=0) < 1 or (dtypes and len(dtypes) != len(hdu_indices)):
        raise ValueError(
            f"expected hdu_indices from 1 on, and as many dtypes; got {hdu_indices} and {dtypes}"
        )
    search = matching_files(file_filter)
    listed = file_lister(file_root, file_list, files, None, storage_options, search, labelled=False)
    options = {"indices": hdu_indices, "dtypes": dtypes}
    outputs = Node(_set_up, (), options, len(hdu_indices), reader=(listed, sampling)).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _set_up(
    context: OpContext, *, indices: Sequence[int], dtypes: Sequence[DALIDataType] | None
) -> SetUp[list[Batch]]:
    contents = yield from read_files(context, context.state, context.indices)
    work = PythonWork(lambda row: images_in(contents[row], indices), contents.sizes)
    yield work
    context.reject(work.errors)
    outputs = []
    for column in range(len(indices)):
        images = [work.results[row][column] for row in range(len(context))]
        outputs.append((yield from as_batch(context, images, dtypes[column] if dtypes else None)))
    return outputs
