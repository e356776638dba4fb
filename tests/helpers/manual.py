"""Running the code of the README and the manual, as a reader would, a page at a time."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from PIL import Image

from tests.helpers.commands import clips, command, photos
from tests.helpers.support import picture
from tests.helpers.videos import encoded, numbered

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r'^```(python|sh)(?: title="(.+)")?\n((?:.*\n)*?)```', re.MULTILINE)
_PEERS = re.compile("plugin|torch")


def _blocks(page):
    return _BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


def pages(*, with_torch):
    names = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
    code = {name: "".join(text for *_, text in _blocks(name)) for name in names}
    return [name for name in names if code[name] and bool(_PEERS.search(code[name])) == with_torch]


def programs(page):
    """The Python of a page, by file name. A block with a title is a file, and the rest are one."""
    blocks = [(title, text) for language, title, text in _blocks(page) if language == "python"]
    files = {title: text for title, text in blocks if title}
    return files | {"page.py": "\n".join(text for title, text in blocks if not title)}


def _transcribe(folder):
    """Write the transcripts of a folder's clips in each of the forms that the manual reads."""
    text, paths = "A FEW WORDS", sorted(folder.iterdir())
    names = [path.relative_to(folder.parent).as_posix() for path in paths]
    entries = [{"audio_filepath": name, "offset": 0.05, "text": text} for name in names]
    forms = {
        ".csv": ["audio,text", *(f"{name},{text}" for name in names)],
        ".json": map(json.dumps, entries),
        ".trans.txt": [f"{path.stem} {text}" for path in paths],
    }
    for suffix, lines in forms.items():
        folder.with_suffix(suffix).write_text("\n".join(lines))
    for path in paths:
        path.with_suffix(".txt").write_text(text)


def run_page(page):
    """In the working folder. A block with a title is a file. `.ci/run` covers the `make` lines."""
    for part in "train", "val":
        for path in photos(Path("data", part)).rglob("*.jpg"):
            Image.fromarray(picture(240, 260)).save(path)
    clips(Path("data/speech"))
    if page.endswith("speech.md"):
        _transcribe(Path("data/speech"))
    if page.endswith("video.md"):
        Path("data/videos/walking").mkdir(parents=True)
        encoded(numbered(80)).tofile("data/videos/walking/1.mp4")
    for language, title, text in _blocks(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        for line in text.splitlines() if language == "sh" else ():
            name, *arguments = shlex.split(line, comments=True)
            if name != "make":
                assert name == "dalilite"
                command(*arguments)
    Path("page.py").write_text(programs(page)["page.py"], encoding="utf-8")
    subprocess.run([sys.executable, "page.py"], check=True)
