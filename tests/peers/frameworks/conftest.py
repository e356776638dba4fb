import os
from pathlib import Path

import pytest


@pytest.fixture
def shared_folder(request, tmp_path):
    """One folder for all ranks."""
    if "RANKS_FOLDER" not in os.environ:
        return tmp_path
    folder = Path(os.environ["RANKS_FOLDER"], request.node.name)
    folder.mkdir(exist_ok=True)
    return folder
