"""Adds to the site what lies outside docs/: the README as its front page, and linked files."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for path in (*ROOT.glob("examples/*"), *ROOT.glob("notebooks/*.ipynb")):
        place = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, place, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    return markdown if "/" in page.file.src_uri else markdown.replace("](../", "](")
