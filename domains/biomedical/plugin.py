"""The biomedical plugin: two loaders, abbreviations for search, and a check on quantities.

Every hook is optional. Heavy libraries are imported inside the hooks that need them, so that loading is quick.
"""

import hashlib
import json
import re
from pathlib import Path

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
    folded = text.lower()
    for margin in (0, 15, 30, 60, 120):
        left = text.rfind(" ", 0, max(start - margin, 0)) + 1
        right = text.find(" ", start + len(answer) + margin)
        evidence = text[left : right if right >= 0 else None].strip()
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
