import json
import re
import tomllib
from functools import reduce
from pathlib import Path

from selfrag.settings.profiles import PROFILES
from selfrag.settings.schema import Settings

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "framework" / "selfrag"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ARCHITECTURE = ROOT / "docs" / "architecture.md"
ELSEWHERE = ("documents", "chunking", "questions", "index", "search")


def test_the_settings_page_gives_every_default():
    laptop, gpu = (Settings(**PROFILES[name]).model_dump(mode="json") for name in ("laptop", "gpu"))
    listed = set()
    for line in (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("| `"):
            keys, small, large = (cell.strip() for cell in line.split("|")[1:4])
            for key in re.findall(r"`(.+?)`", keys):
                listed.add(key)
                for values, cell in ((laptop, small), (gpu, large or small)):
                    assert reduce(dict.get, key.split("."), values) == json.loads(cell.strip("`")), key
    tables = {name: table for name, table in laptop.items() if isinstance(table, dict) and name not in ELSEWHERE}
    assert listed == {"seed", "device", "patches"} | {
        f"{name}.{key}" for name, table in tables.items() for key in table
    }


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_to_a_file_and_a_heading_that_exist():
    found = [(page, target, anchor) for page in PAGES for target, anchor in links(page)]
    assert sum(bool(anchor) for _, _, anchor in found) > 10
    assert [(page, target) for page, target, _ in found if not target.exists()] == []
    assert [(page, target, anchor) for page, target, anchor in found if anchor and anchor not in anchors(target)] == []


def test_the_readme_links_to_every_page_of_the_manual():
    manual = {page.resolve() for page in PAGES[1:] if ROOT / "docs" / "cards" not in page.parents}
    assert manual - {target for target, _ in links(PAGES[0])} == set()


def test_the_architecture_page_names_paths_that_exist():
    paths = re.findall(r"`([\w./]+(?:/|\.py|\.json|\.toml))`", prose(ARCHITECTURE))
    assert len(paths) > 30
    assert [path for path in paths if not (PACKAGE / path).exists() and not (ROOT / path).exists()] == []


def test_the_architecture_page_names_definitions_that_their_files_have():
    named = re.findall(r"`([\w.]+)`\s+(?:in|of|from)\s+`([\w/]+\.py)`", prose(ARCHITECTURE))
    assert len(named) > 10
    for name, path in named:
        source = (PACKAGE / path).read_text(encoding="utf-8")
        for part in name.split("."):
            assert re.search(rf"(def|class) {part}\b|^{part}\b|import .*\b{part}\b", source, re.MULTILINE), (name, path)


def test_the_architecture_page_lists_the_layers_of_the_import_contract():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    layers = next(contract["layers"] for contract in contracts if contract["type"] == "layers")
    cells = re.findall(r"^\| (`.+?) \|", prose(ARCHITECTURE), flags=re.MULTILINE)
    assert [re.findall(r"\w+", cell) for cell in cells] == [re.findall(r"\w+", layer) for layer in layers]
