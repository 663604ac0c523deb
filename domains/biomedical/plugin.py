"""The biomedical plugin: its loaders, abbreviations for search, and a check on quantities.

Every hook is optional. Heavy libraries are imported inside the hooks that need them, so that loading is quick.
"""

import hashlib
import json
import re
import tarfile
import warnings
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from selfrag import Document, Question

# Loaders. Each gets the folder of its manifest's files, and returns documents and questions.

UNLICENSED = {185, 186, 187, 188, 2683, 2684}


def load_covid_qa(folder: Path) -> tuple[list[Document], list[Question]]:
    """Articles without their metadata. The questions name no split, so selfrag splits them by document."""
    documents, questions = [], []
    for article in json.loads((folder / "200423_covidQA.json").read_bytes())["data"]:
        (record,) = article["paragraphs"]
        if record["document_id"] in UNLICENSED:
            continue
        doc, context = str(record["document_id"]), record["context"]
        # Title, URL, authors, DOI and licence come before the abstract. No answer lies among them.
        header, _, body = context.partition("\nAbstract:")
        text = re.sub(r"^ nan\n", "", body).replace("\nText:", "\n", 1).strip()
        url = re.search(r"https?://\S+", header)
        documents.append(Document(doc, text, title=header.split("\n")[0].strip(), url=url[0] if url else None))
        for item in record["qas"]:
            (marked,) = item["answers"]
            answer = marked["text"].strip()
            # Offsets count from the header, and some are off by a few characters.
            offset = marked["answer_start"] - (len(context.rstrip()) - len(text))
            evidence = _evidence(text, answer, offset)
            questions.append(Question(str(item["id"]), item["question"].strip(), (answer,), doc, (evidence,)))
    return documents, questions


def _evidence(text: str, answer: str, offset: int) -> str:
    """The occurrence of ``answer`` nearest to ``offset``, with enough words around it to tell it from the others."""
    start = min((m.start() for m in re.finditer(re.escape(answer), text)), key=lambda s: abs(s - offset), default=-1)
    if start < 0:
        return answer
    before = text[:start].rpartition("\n")[2].split(" ")
    after = text[start + len(answer) :].partition("\n")[0].split(" ")
    folded = text.lower()
    for words in (1, 4, 8, 16, 32):  # the first is what clings to the answer, such as a full stop
        evidence = f"{' '.join(before[-words:])}{answer}{' '.join(after[:words])}".strip()
        if folded.count(evidence.lower()) == 1:
            break
    return evidence


def load_pubmedqa(folder: Path) -> tuple[list[Document], list[Question]]:
    """Abstracts without their conclusions, which give the answer away, and without titles, which are the questions."""
    test = json.loads((folder / "test_ground_truth.json").read_bytes())
    records = json.loads((folder / "ori_pqal.json").read_bytes())
    others = sorted(records.keys() - test.keys(), key=lambda pmid: hashlib.sha256(pmid.encode()).digest())
    dev = set(others[: len(others) // 5])
    documents, questions = [], []
    for pmid, record in records.items():
        parts = [" ".join(part.split()) for part in record["CONTEXTS"]]
        url = f"https://pubmed.ncbi.nlm.nih.gov/{pmid}/"
        documents.append(Document(pmid, " ".join(parts), title=f"PubMed {pmid}", url=url))
        questions.append(
            Question(
                pmid,
                record["QUESTION"].strip(),
                (record["final_decision"],),
                doc=pmid,
                evidence=(parts[-1],),  # the last part holds the results
                split="test" if pmid in test else "dev" if pmid in dev else "train",
            )
        )
    return documents, questions


def load_scifact(folder: Path) -> list[dict[str, str]]:
    """Claims with whole abstracts, so that every class has the same kind of evidence. Train has none of dev's."""
    abstracts = {row["doc_id"]: row["abstract"] for row in _scifact_rows(folder, "corpus.jsonl")}
    claims = {split: _scifact_rows(folder, f"claims_{split}.jsonl") for split in ("train", "dev")}
    in_dev = {doc for claim in claims["dev"] for doc in claim["cited_doc_ids"]}
    rows = []
    for split, found in claims.items():
        for claim in found:
            for doc in dict.fromkeys(claim["cited_doc_ids"]):
                # An abstract with no entry is neutral. One token stands for that and for a contradiction.
                supports = any(mark["label"] == "SUPPORT" for mark in claim["evidence"].get(str(doc), ()))
                label = "[Fully supported]" if supports else "[No support / Contradictory]"
                if split == "dev" or doc not in in_dev:
                    passage = "\n".join(sentence.strip() for sentence in abstracts[doc])
                    rows.append({"passage": passage, "answer": claim["claim"], "label": label, "split": split})
    return rows


def _scifact_rows(folder: Path, name: str) -> list[dict[str, Any]]:
    """From the release's archive, or from a folder into which it was unpacked."""
    if not (folder / "data.tar.gz").is_file():
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]
    with tarfile.open(folder / "data.tar.gz") as archive:
        return [json.loads(line) for line in archive.extractfile(f"data/{name}") or ()]


# Abbreviations. An article defines "ACE2" once and then uses only that, so a search for either form misses passages.

# A bracketed word with a capital in it, such as "(ACE2)", "(mRNA)" or "(SARS-CoV-2)".
SHORT_FORM = re.compile(r"\((?=[^\s()]*[A-Z])([^\W_][\w-]{1,11})\)")


def environment() -> str:
    """Installing or removing scispaCy changes the index, so selfrag must know to rebuild it."""
    return "scispacy" if find_spec("scispacy") else "no scispacy"


def glossary(document: Document) -> dict[str, str]:
    """Short form to long form. selfrag merges these over the corpus for ``expand_query``."""
    return dict(_definitions(document.text))


def index_terms(document: Document, passages: list[str]) -> list[str]:
    """The other form of each abbreviation in a passage, as its own article defines it."""
    definitions = dict(_definitions(document.text))
    return [" ".join(_other_forms(passage, definitions)) for passage in passages]


def expand_query(query: str, glossary: Mapping[str, str]) -> str:
    """Add the other form of each abbreviation.

    Left out are short forms of two letters ("PE" means too many things), and long forms of three words or more,
    which would outweigh the rest of the question.
    """
    forms = _other_forms(query, {short: long for short, long in glossary.items() if len(short) > 2})
    return " ".join([query, *(form for form in forms if len(form.split()) < 3)])


def _other_forms(text: str, definitions: Mapping[str, str]) -> list[str]:
    # A short form counts only in its own case: "AIDS" is a disease, and "aids" is a verb.
    written = {*re.findall(r"[\w-]+", text), *re.findall(r"\w+", text)}
    folded = f" {_fold(text)} "
    forms = []
    for short, long in definitions.items():
        if (short in written) != (f" {long} " in folded):
            forms.append(long if short in written else short)
    return forms


def _fold(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


@lru_cache(maxsize=1)  # glossary and index_terms are called for the same document, one after the other
def _definitions(text: str) -> tuple[tuple[str, str], ...]:
    if not find_spec("scispacy"):
        return ()
    found: dict[str, str] = {}
    for match in SHORT_FORM.finditer(text):
        short = match[1]
        if short in found or short.istitle():  # "(Sigma)" is a supplier
            continue
        # The detector takes quadratic time in the number of brackets, and refuses hyphens in short forms.
        # So it gets one bracket at a time, with the words before it.
        before = re.split(r"[()\[\];\n]|[.:] ", text[max(match.start() - 150, 0) : match.start()])[-1]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\[W036\]")  # spaCy's remark on a bracket that defines nothing
            parsed = _detector()(f"{' '.join(before.split())} ({short.replace('-', '')})")
        for span in parsed._.abbreviations:
            long = _fold(span._.long_form.text)
            if len(long) > len(short) + 2 and f" {_fold(short)} " not in f" {long} ":
                found[short] = long
    return tuple(found.items())


@cache
def _detector() -> Any:
    import scispacy.abbreviation  # noqa: F401 (registers the component)
    import spacy

    nlp = spacy.blank("en")  # the detector is a rule, so there is no model to download
    nlp.tokenizer.infix_finditer = None  # keep "angiotensin-converting" whole
    nlp.add_pipe("abbreviation_detector")
    return nlp


# Verification. An entailment model often accepts a wrong dose; a rule does not.

COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
UNITS = {
    "%": "%|per ?cent",
    "kg": "kg|kilograms?",
    "mg": "mg|milligrams?",
    "µg": "[µμu]g|mcg|micrograms?",
    "ng": "ng|nanograms?",
    "g": "g|grams?",
    "mL": "ml|millilit(?:er|re)s?",
    "µL": "[µμu]l|microlit(?:er|re)s?",
    "dL": "dl|decilit(?:er|re)s?",
    "L": "l|lit(?:er|re)s?",
    "mmol": "mmol",
    "IU": "iu|units?",
    "mmHg": "mm ?hg",
    # Case matters here: nM is a concentration, and nm a length.
    **{unit: f"(?-i:{unit.replace('µ', '[µμu]')})" for unit in ("mM", "µM", "nM", "mm", "µm", "nm")},
    "°C": "[°º] ?c",
    "°F": "[°º] ?f",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "day": "d|days?",
    "week": "wks?|weeks?",
    "month": "months?",
    "year": "yrs?|years?",
}
NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
UNIT = rf"(?:{'|'.join(UNITS.values())})(?!\w)"
# "5 mg", "5-10 mg/kg" or "5 to 10 mg per day"; not the 19 of "COVID-19".
QUANTITY = re.compile(
    rf"(?<![\w.])(?<![a-z]-)({NUMBER})(?:(?: ?[-–] ?| to | or | and )({NUMBER}))?"
    rf"[ -]?({UNIT}(?:(?: ?/ ?| per ){UNIT})*)?",
    re.IGNORECASE,
)


def verify(sentence: str, passage: str) -> list[str]:
    """Every number in the sentence must be in the passage, and with the same unit."""
    if f" {_bare(sentence)} " in f" {_bare(passage)} ":
        return []  # a quotation
    stated = _quantities(passage)
    numbers = {_value(number) for number in re.findall(NUMBER, _digits(passage, ""))}
    broken = [
        f"{number} {unit}".strip()
        for number, unit in _quantities(sentence)
        if ((number, unit) not in stated if unit else number not in numbers)
    ]
    return [f'"{quantity}" is not in the passage' for quantity in dict.fromkeys(broken)]


def _quantities(text: str) -> list[tuple[str, str]]:
    found = []
    for *numbers, units in QUANTITY.findall(_digits(text, rf"(?=[ -]{UNIT}| (?:to|or) \w+ {UNIT})")):
        parts = re.findall(UNIT, units, re.IGNORECASE)
        unit = "/".join(next(name for name in UNITS if re.fullmatch(UNITS[name], p, re.IGNORECASE)) for p in parts)
        found += [(_value(number), unit) for number in numbers if number]
    return found


def _digits(text: str, followed_by: str) -> str:
    """Write "two" as "2" where that pattern follows it."""
    words = COUNTING.split()
    pattern = rf"(?ai:\b({'|'.join(words)})\b){followed_by}"
    return re.sub(pattern, lambda word: str(words.index(word[1].lower())), " ".join(text.split()), flags=re.IGNORECASE)


def _value(number: str) -> str:
    return f"{float(number.replace(',', '')):.15g}"


def _bare(text: str) -> str:
    return " ".join(word.strip(".,;:()") for word in text.split())
