"""The report on a folder, a file list, archives or single files."""

import os
from collections import Counter

import numpy as np

from dalilite import fn
from dalilite._engine.sampling.dataset import Dataset
from dalilite.cli.check.media import checked_filters, media_by_names
from dalilite.cli.check.statistics import Report
from dalilite.cli.check.survey import Survey
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.members import NO_LABEL


def class_counts(dataset: Dataset) -> dict[str, int]:
    """How many samples each class has, by its name, or else by its label."""
    if dataset.labels is None:
        return {}
    labels, counts = np.unique(dataset.labels, return_counts=True)
    names = dict(enumerate(dataset.classes or ())) | {NO_LABEL: "(none)"}
    pairs = zip(labels.tolist(), counts.tolist(), strict=True)
    return {names.get(label, str(label)): count for label, count in pairs}


def report_on_files(data: Input, threads: int | None) -> Report:
    """Decode every file."""
    survey = Survey(
        lambda: fn.readers.file(file_root=data, file_filters=checked_filters())[0], threads
    )
    dataset = survey.dataset
    statistics = survey.run(media_by_names(dataset))
    is_flat_folder = os.path.isdir(data) and not data.shards and dataset.classes is None
    return {
        "files": len(dataset),
        "passed_over": dict(Counter(dataset.passed_over).most_common()),
        "unreadable": survey.unreadable(dataset.name),
        **statistics,
        "duplicates": survey.duplicates(dataset.name),
        "classes": {"(none)": len(dataset)} if is_flat_folder else class_counts(dataset),
    }
