"""Archives and indexes that are damaged, out of date or only unusual."""

import ast
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from dalilite import fn, pipeline_def, tfrecord
from dalilite.operators.readers.io import tar
from tests.helpers.archives import (
    example,
    joined_inside,
    read_epoch,
    record_bytes,
    record_index,
    tar_bytes,
    tar_index,
    write_records,
    write_tar,
)

STRING = {"bin": tfrecord.FixedLenFeature((), tfrecord.string, "")}


def numbered(contents):
    return [(f"{number}.bin", content) for number, content in enumerate(contents)]


def archive_of(kind, contents):
    """An archive's bytes, and its index."""
    if kind == "record":
        records = [example(bin=content) for content in contents]
        return record_bytes(records), record_index(records)
    content = tar_bytes(numbered(contents))
    return content, tar_index(content, kind)


def graph_of(folder, kind, content, index=None):
    (path := folder / "archive").write_bytes(content)
    index_path = index and folder / "index"
    if index:
        index_path.write_text(index)
    if kind == "record":
        return lambda: fn.readers.tfrecord(path=path, index_path=index_path, features=STRING)["bin"]
    return lambda: fn.readers.webdataset(paths=path, index_paths=index_path, ext="bin")


def read(folder, kind, content, index=None):
    """The samples. Skipping is on, since none of these faults is one sample's."""
    (column,) = read_epoch(graph_of(folder, kind, content, index), on_error="skip")
    return [sample.tobytes() for sample in column]


CONTENTS = [b"%d" % number * (100 + 450 * number) for number in range(6)]
KINDS = ["v1.1", "v1.2", "record"]


@pytest.mark.parametrize("size", [100, 3000])
def test_zeros_in_place_of_any_member_are_an_error(tmp_path, size):
    content, step = tar_bytes(numbered([b"x" * size] * 45)), 512 + size + -size % 512
    for start in range(0, 44 * step, step):
        for length in 512, step:
            with pytest.raises(ValueError, match=f"archive: it has zeros .* at byte {start},"):
                read(tmp_path, "v1.2", content[:start] + bytes(length) + content[start + length :])


@pytest.mark.parametrize("size", [None, 1 << 18])
@pytest.mark.parametrize("kept", [0, 5000, 100_000])
def test_a_preallocated_download_that_stopped_is_an_error(tmp_path, kept, size):
    content = tar_bytes(numbered([b"x" * 3000] * 60))
    with pytest.raises(ValueError, match="part of it is lost"):
        read(tmp_path, "v1.2", content[:kept].ljust(size or len(content), b"\0"))


def test_zeros_in_place_of_the_last_header_or_of_a_long_name_are_an_error(tmp_path):
    content = tar_bytes(numbered([b"x" * 700] * 2))
    with pytest.raises(ValueError, match="at byte 1536"):
        read(tmp_path, "v1.2", content[:1536] + bytes(512) + content[2048:])
    for format in tarfile.PAX_FORMAT, tarfile.GNU_FORMAT:
        content = tar_bytes([("long" * 30 + ".bin", b"x")], format)
        with pytest.raises(ValueError, match="extended header is damaged"):
            read(tmp_path, "v1.2", content[:600] + bytes(424) + content[1024:])


@pytest.mark.parametrize("joint", [b"", b"\n"])
def test_joined_tars_are_refused_and_not_read_in_part(tmp_path, joint):
    content = tar_bytes(numbered(CONTENTS))
    with pytest.raises(ValueError, match="joined from several"):
        read(tmp_path, "v1.2", content + joint + content)


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    "ending",
    [
        lambda content: content + b"\n",
        lambda content: content + b"-----BEGIN SIGNATURE-----" * 300,
        lambda content: content + bytes(7),
        lambda content: content.ljust(1 << 20, b"\0"),  # As `tar -b 2048` pads it.
        lambda content: content[:12800],  # Only the two blocks that POSIX asks for.
        lambda content: content[:12800] + b"\x1a" * 600,
    ],
)
def test_what_follows_a_tars_end_is_ignored(tmp_path, ending, is_indexed):
    content, index = archive_of("v1.2", CONTENTS)
    assert len(content.rstrip(b"\0")) in range(12800 - 1535, 12800 - 1023)
    assert read(tmp_path, "v1.2", ending(content), index if is_indexed else None) == CONTENTS


def test_zeros_among_records_are_an_error(tmp_path):
    content = record_bytes([example(bin=b"x" * 33)] * 9)
    assert len(content) == 9 * 64
    for start, end in (64, 128), (128, 9 * 64), (72, 76):
        with pytest.raises(ValueError, match=f"record at byte {start // 64 * 64} is cut off or da"):
            read(tmp_path, "record", content[:start] + bytes(end - start) + content[end:])


REWRITES = {
    "longer": [content + b"!" * 600 for content in CONTENTS],
    "a byte longer": [content + b"!" for content in CONTENTS],
    "reordered": CONTENTS[::-1],
    "swapped": [CONTENTS[1], CONTENTS[0], *CONTENTS[2:]],
    "shorter": CONTENTS[:3],
}


@pytest.mark.parametrize("kind", ["v1.2", "record"])
@pytest.mark.parametrize("contents", [*REWRITES.values(), [b"?" * len(one) for one in CONTENTS]])
def test_an_archive_that_is_rewritten_after_its_listing_is_an_error(tmp_path, kind, contents):
    graph = graph_of(tmp_path, kind, archive_of(kind, CONTENTS)[0])
    pipe = pipeline_def(graph, batch_size=6, on_error="skip", exec_pipelined=False)()
    assert len(list(pipe)) == 1
    (tmp_path / "archive").write_bytes(archive_of(kind, contents)[0])
    with pytest.raises(ValueError, match=r"archive:\d: .* since it was listed"):
        list(pipe)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("contents", [*REWRITES.values(), [*CONTENTS, b"appended"]])
def test_the_index_of_an_earlier_archive_is_an_error(tmp_path, kind, contents):
    content, index = archive_of(kind, CONTENTS)
    assert read(tmp_path, kind, content, f"\ufeff{index}") == CONTENTS
    with pytest.raises(ValueError, match=r"archive.*does not belong"):
        read(tmp_path, kind, archive_of(kind, contents)[0], index)


def test_an_index_of_other_names_is_an_error(tmp_path):
    files = numbered([b"a", b"b"])
    with pytest.raises(ValueError, match="does not belong"):
        read(tmp_path, "v1.2", tar_bytes(files[::-1]), tar_index(tar_bytes(files)))


def test_an_index_may_pick_some_records_and_repeat_a_key(tmp_path):
    content, index = archive_of("record", CONTENTS)
    assert read(tmp_path, "record", content, "\n".join(index.splitlines()[::2])) == CONTENTS[::2]
    content = tar_bytes([("a.bin", b"one"), ("a.bin", b"two")])
    assert read(tmp_path, "v1.2", content, tar_index(content)) == [b"one", b"two"]


@pytest.mark.parametrize("kind", ["v1.1", "record"])
@pytest.mark.parametrize(
    "part",
    [(512, 2**63 - 512), (2**62, 2**62), (2**64 + 512, 1), (1024, -512), (10**18 - 1,) * 2],
)
def test_numbers_of_an_index_that_would_wrap_are_refused(tmp_path, kind, part):
    line = "{} {}\n".format(*part)
    index = line if kind == "record" else f"v1.1 1\nbin {line}"
    with pytest.raises(ValueError, match=r"cannot read .*archive with the index .*index"):
        read(tmp_path, kind, archive_of(kind, CONTENTS)[0], index)


@pytest.mark.parametrize("size", [str(2**63 - 1), str(2**64 + 1), "-512", "1e3", "9" * 5000])
def test_sizes_in_a_tar_that_would_wrap_are_refused(tmp_path, size):
    member = tarfile.TarInfo("a.bin")
    member.pax_headers = {"size": size}
    with pytest.raises(ValueError, match=r"cannot read .*archive: .*has the size"):
        read(tmp_path, "v1.2", member.tobuf() + bytes(2048))


class CountedBytes(bytes):
    """Adds up the lengths of the copies that are cut from it."""

    copied = 0

    def __getitem__(self, key):
        part = super().__getitem__(key)
        CountedBytes.copied += len(part) if isinstance(key, slice) else 0
        return CountedBytes(part) if isinstance(key, slice) else part


def test_a_long_extended_header_is_read_in_one_pass(tmp_path):
    member = tarfile.TarInfo("é" * 200 + ".bin")
    member.size, member.pax_headers = 2, {f"note{number}": "x" for number in range(50_000)}
    assert read(tmp_path, "v1.2", member.tobuf() + b"ok".ljust(2048, b"\0")) == [b"ok"]
    assert len(list(tar._pax_fields(CountedBytes(b"6 a=b\n" * 1000)))) == 1000
    assert CountedBytes.copied <= 6000


def test_links_in_a_tar_have_their_targets_content(tmp_path):
    files = [("d/0.bin", "../blobs/later"), ("d/1.bin", b"one"), ("d/2.bin", "1.bin")]
    files += [("d/3.bin", "./2.bin"), ("d/4.bin", ("./d/1.bin",)), ("blobs/later", b"later")]
    files += [("v1.0", "d")]
    assert read(tmp_path, "v1.2", tar_bytes(files)) == [b"later", *[b"one"] * 4]


@pytest.mark.parametrize("target", ["../outside", "/etc/hostname", "1.bin", ("absent",)])
def test_a_link_to_nothing_is_a_bad_sample(tmp_path, target):
    content = tar_bytes([("0.bin", b"good"), ("1.bin", target)])
    assert read(tmp_path, "v1.2", content) == [b"good"]
    with pytest.raises(FileNotFoundError, match="archive:1: it is a link"):
        read_epoch(graph_of(tmp_path, "v1.2", content))


def test_a_member_of_an_unknown_type_is_not_left_out(tmp_path):
    member = tarfile.TarInfo("rest.bin")
    member.type = b"M"  # GNU's continuation of a file from another volume.
    path = write_tar(tmp_path / "a.tar", numbered([b"x"]))
    with pytest.raises(ValueError, match=r"rest.bin.* is stored as the type 'M'"):
        read(tmp_path, "v1.2", member.tobuf() + path.read_bytes())


def test_joined_examples_are_merged(guard_pages, tmp_path):
    records = [
        example(s=b"first", i=[1, 2]) + example(f=[0.5]),
        example(s=b"old", i=[1, 2, 3], f=[1.0]) + example(s=b"new", i=[4]) + b"\n\0",
        joined_inside("i", [1, 2], [3]) + joined_inside("f", [1.0] * 9, [7], [2.0]),
    ]
    features = {
        "s": tfrecord.FixedLenFeature((), tfrecord.string, "none"),
        "i": tfrecord.VarLenFeature(tfrecord.int64, 0),
        "f": tfrecord.VarLenFeature(tfrecord.float32, 0),
    }
    path = write_records(tmp_path / "a.rec", records)
    strings, integers, floats = read_epoch(
        lambda: tuple(fn.readers.tfrecord(path=path, features=features).values())
    )
    assert list(map(np.ndarray.tobytes, strings)) == [b"first", b"new", b"none"]
    assert list(map(list, integers)) == [[1, 2], [4], [1, 2, 3]]
    assert list(map(list, floats)) == [[0.5], [1.0], [2.0]]


@pytest.mark.parametrize("format", ["tar", "index", "tfrecord"])
def test_mutated_files_are_refused_or_read_as_a_reference_reads_them(format):
    command, root = (
        [sys.executable, "-m", f"tests.readers.fuzz_{format}", "0", "600"],
        Path(__file__).parents[2],
    )
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr[-3000:]
    outcomes = ast.literal_eval(result.stdout)
    assert min(outcomes["refused"], outcomes["read"]) > 10, outcomes
