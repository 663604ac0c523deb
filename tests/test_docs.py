import json
import re
from functools import reduce
from pathlib import Path

from selfrag.settings.profiles import PROFILES
from selfrag.settings.schema import Settings

ROOT = Path(__file__).parents[1]
ELSEWHERE = ("documents", "chunking", "questions", "index", "search")


def test_the_settings_page_gives_every_default():
    laptop, gpu = (Settings(**PROFILES[name]).model_dump(mode="json") for name in ("laptop", "gpu"))
    listed = set()
    for line in (ROOT / "docs" / "settings.md").read_text(encoding="utf-8").splitlines():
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


def test_links_between_pages_lead_somewhere():
    links = [
        page.parent / target
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\((?!http)([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []
