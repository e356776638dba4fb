"""Draw the README's chart from the headline table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, LONGEST, STEP = 90, 440, 28


def main() -> None:
    section = (DOCS / "performance.md").read_text("utf-8").split("## Headline")[1].split("\n## ")[0]
    rows = re.findall(r"^\| ([\w.]+) \| ([\d,]+) \|", section, re.MULTILINE)
    rates = {name: int(rate.replace(",", "")) for name, rate in rows}
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="22" font-weight="bold">'
        "ImageNet training from JPEG files: images a second on two cores</text>",
    ]
    for row, (name, rate) in enumerate(rates.items()):
        top, length = 36 + STEP * row, round(LONGEST * rate / max(rates.values()))
        colour = "#9aa5b1" if row else "#1f6feb"
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6}" y="{top + 15}">{rate:,}</text>',
        ]
    size = f'width="{LEFT + LONGEST + 60}" height="{40 + STEP * len(rates)}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    )
    (DOCS / "headline.svg").write_text("\n".join([start, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
