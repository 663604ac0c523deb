"""The legal plugin: a loader for CUAD, the words that clauses use, and checks on figures and obligations."""

import ast
import csv
import hashlib
import itertools
import re
import unicodedata
from pathlib import Path

from selfrag import Document, Question, SelfRAGError

# The loader. CUAD marks clauses but asks nothing, so each of its 41 categories gets one question.

SEED, PRESENT, ABSENT = 0, 1600, 400
QUESTIONS = {
    "Document Name": "what is the title of the document?",
    "Parties": "who are the parties?",
    "Agreement Date": "on what date was the contract made?",
    "Effective Date": "when does the contract take effect?",
    "Expiration Date": "when does the initial term expire?",
    "Renewal Term": "how does the term renew?",
    "Notice Period To Terminate Renewal": "what notice is needed to stop a renewal?",
    "Governing Law": "which law governs the contract?",
    "Most Favored Nation": "what most favored customer treatment is promised?",
    "Competitive Restriction Exception": "what exceptions are there to the limits on competition?",
    "Non-Compete": "how is a party restricted from competing?",
    "Exclusivity": "what exclusive rights or duties are there?",
    "No-Solicit Of Customers": "what bars a party from soliciting the other's customers?",
    "No-Solicit Of Employees": "what bars a party from hiring the other's employees?",
    "Non-Disparagement": "what bars a party from disparaging the other?",
    "Termination For Convenience": "how can a party terminate without cause?",
    "Rofr/Rofo/Rofn": "what right of first refusal, offer or negotiation is there?",
    "Change Of Control": "what happens on a change of control of a party?",
    "Anti-Assignment": "what limits are there on assigning the contract?",
    "Revenue/Profit Sharing": "how is revenue or profit shared?",
    "Price Restrictions": "what limits are there on raising or lowering prices?",
    "Minimum Commitment": "what minimum must a party buy, pay or deliver?",
    "Volume Restriction": "what volume limit applies, beyond which fees or consent are due?",
    "Ip Ownership Assignment": "what intellectual property becomes the other party's?",
    "Joint Ip Ownership": "what is jointly owned?",
    "License Grant": "what license is granted?",
    "Non-Transferable License": "what stops a licensee from transferring its license?",
    "Affiliate License-Licensor": "what license is granted by the licensor's affiliates?",
    "Affiliate License-Licensee": "what license extends to the licensee's affiliates?",
    "Unlimited/All-You-Can-Eat-License": "what unlimited use is allowed?",
    "Irrevocable Or Perpetual License": "what license is perpetual or irrevocable?",
    "Source Code Escrow": "what source code must be put in escrow?",
    "Post-Termination Services": "what must a party do after termination?",
    "Audit Rights": "what may a party audit or inspect?",
    "Uncapped Liability": "which liabilities are left uncapped?",
    "Cap On Liability": "how is liability limited?",
    "Liquidated Damages": "what liquidated damages or termination fee is due?",
    "Warranty Duration": "how long does the warranty last?",
    "Insurance": "what insurance must a party carry?",
    "Covenant Not To Sue": "what does a party promise not to contest or sue over?",
    "Third Party Beneficiary": "who benefits as a third party beneficiary?",
}


def load_cuad(folder: Path) -> tuple[list[Document], list[Question]]:
    """Every contract, and a seeded sample of questions that is as even over the categories as the labels allow."""
    with (folder / "master_clauses.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {_key(row["Filename"]): row for row in csv.DictReader(file)}
    documents, labels = [], {}
    for path in sorted(folder.glob("*.txt"), key=lambda path: _key(path.name)):
        if path.name == "CUAD_v1_README.txt":
            continue
        doc = path.stem.strip()
        if not (row := rows.get(_key(path.name))):
            raise SelfRAGError(f"{path} has no row in master_clauses.csv. Remove it from the manifest.")
        text = re.sub(r"[^\S\n]+", " ", path.read_text(encoding="utf-8")).strip()
        # Models read the title above every passage, so it holds neither the contract's own title nor both parties.
        title = f"{_brief(_parties(row)[0])} contract" if _parties(row) else "Contract"
        documents.append(Document(doc, text, title, meta={"contract": doc}))
        labels[doc] = row
    present, absent = [], []
    for category in QUESTIONS:
        order = sorted(documents, key=lambda d: hashlib.sha256(f"{SEED} {category} {d.id}".encode()).digest())
        present.append([(d, category) for d in order if labels[d.id][category] != "[]"])
        absent.append([(d, category) for d in order if _is_absent(labels[d.id], category)])
    sample = _in_turn(present)[:PRESENT] + _in_turn(absent)[:ABSENT]
    return documents, [_question(document, category, labels[document.id]) for document, category in sample]


def _key(file_name: str) -> str:
    """The table names PDF files, with other punctuation and accents than the text files have."""
    stem = re.sub(r"\.(pdf|txt)\W*$", "", unicodedata.normalize("NFKD", file_name).lower())
    return re.sub(r"[^a-z0-9]", "", stem)


def _is_absent(row: dict[str, str], category: str) -> bool:
    """A few cells have an answer but no span. They are neither present nor absent."""
    answer = row.get(f"{category}-Answer", row.get(f"{category}- Answer", ""))
    return row[category] == "[]" and answer.strip() in ("", "No")


def _in_turn(groups: list[list[tuple[Document, str]]]) -> list[tuple[Document, str]]:
    return [item for turn in itertools.zip_longest(*groups) for item in turn if item]


def _parties(row: dict[str, str]) -> list[str]:
    """The full names in a cell such as 'Acme, Inc. ("Buyer"); Bolt Ltd. ("Seller")'."""
    cell = re.sub(r"\([^()]*[\"“”][^()]*\)", "", row["Parties-Answer"])
    names = [" ".join(re.split(r'["“]', name)[0].split()).strip(" ,(") for name in cell.split(";")]
    named = [name for name in names if re.match(r"\w", name) and not re.search(r"(?i)collectively|individually", name)]
    # Some cells go on to list each party's short name.
    return [name for i, name in enumerate(named) if not any(name.lower() in full.lower() for full in named[:i])]


def _brief(name: str) -> str:
    """At most three words, without a legal form or a comma."""
    forms = r"inc|incorporated|llc|ltd|limited|corp|corporation|company|co|plc|gmbh|l\.?p"
    bare = re.split(rf"(?i),|\s\(|\s(?:{forms})\b", name)[0]
    return re.sub(r"(?i)(\s(of|and|the|for|&|-))+$", "", " ".join(bare.split()[:3]))


def _question(document: Document, category: str, row: dict[str, str]) -> Question:
    # "<omitted>" stands for text that the annotators skipped inside one span.
    spans = [[" ".join(part.split()) for part in span.split("<omitted>")] for span in ast.literal_eval(row[category])]
    answers = [" ".join(parts).strip() for parts in spans]
    pieces = [max(parts, key=len) for parts in spans]
    if category == "Parties" and spans and (names := _parties(row)):
        # Here the spans are single names and aliases such as "Buyer". Only the whole list answers the question.
        flat = " ".join(document.text.lower().split())
        pieces = sorted(names, key=lambda name: flat.find(name.lower()) % (len(flat) + 1))
        answers = [" and ".join(pieces)]
    return Question(
        f"{document.id}: {category}",
        f"In the {_naming(row, category)}, {QUESTIONS[category]}",
        tuple(dict.fromkeys(answers)),
        doc=document.id,
        evidence=tuple(dict.fromkeys(filter(None, (_in_context(piece, document.text) for piece in pieces)))),
        filter={"contract": document.id},
    )


def _naming(row: dict[str, str], category: str) -> str:
    """Such as "supply agreement between Acme and Bolt", less whatever the question asks for."""
    title = " ".join(row["Document Name-Answer"].lower().split())
    kind = re.search(r"(intellectual |joint |strategic )?([a-z-]+ )?(agreement|contract)", title)
    name = re.sub(r"^(and|to|the|of|this) ", "", kind[0]) if kind and category != "Document Name" else "contract"
    parties = [] if category == "Parties" else [_brief(party) for party in _parties(row)[:2]]
    return f"{name} {'between' if parties[1:] else 'with'} {' and '.join(parties)}" if parties else name


def _in_context(piece: str, text: str) -> str:
    """A date or a name recurs in a contract. Mean its first occurrence, by adding some words of that line."""
    if len(piece.split()) > 8:
        return piece
    found = re.search(r"\s+".join(map(re.escape, piece.split())), text, re.IGNORECASE)
    if not found:
        return ""
    before = text[: found.start()].rpartition("\n")[2].split(" ")[-6:]
    after = text[found.end() :].partition("\n")[0].split(" ")[:6]
    return " ".join(f"{' '.join(before)}{found[0]}{' '.join(after)}".split())
