"""Write all stubs into this checkout, and remove those of modules that are gone."""

from dalilite._stubs.files import generate, stubs_on_disk

if __name__ == "__main__":
    stubs = generate()
    for path in stubs_on_disk().keys() - stubs.keys():
        path.unlink()
    for path, text in stubs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
