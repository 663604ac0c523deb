"""The legal plugin: a loader for CUAD, the words that clauses use, and checks on figures and obligations."""

import ast
import csv
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Mapping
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


# Search. A question names a kind of clause; the clause itself seldom uses that name.

# "In the supply agreement between Acme and Bolt, ". With a filter for the contract, this would only find its preamble.
NAMING = re.compile(
    r"^(?:in|under) the (?!event|case|absence)[^,?]{0,60}\b(?:agreement|contract)"
    r"(?: (?:between|with) [^,?]{1,120})?, (?=\w)",
    re.IGNORECASE,
)
# What a question says, as a pattern, and the words that such a clause tends to use.
CLAUSE_WORDS = {
    r"title of the|\bwho (are|is) the part": "agreement made entered into by and between corporation exhibit",
    r"what date|\bdated\b|\bsigned\b": "agreement dated as of made entered into day by and between",
    r"takes? effect|effective date|commence": "effective date as of commence entered into",
    r"expire|initial term": "term shall commence continue until years period unless earlier terminated",
    r"\brenew": "automatically renew extended successive additional term unless written notice days prior",
    r"which law|governing law|law governs": "governed construed in accordance with laws of the state",
    r"most favou?red": "no less favorable terms lower price offered any other customer third party",
    r"exceptions? .*(compet|exclusiv)": "notwithstanding foregoing nothing prohibit restrict except exclusive",
    r"competing|non-?compet": "not directly or indirectly engage competitive business products territory",
    r"\bexclusiv": "exclusive right sole appoints grants territory any third party",
    r"solicit.*(customer|client)": "not directly or indirectly solicit divert induce customer client",
    r"(hir(e|ing)|solicit|poach).*(employee|staff)": "not solicit hire employ induce employment months",
    r"disparag": "disparage derogatory negative statement reputation goodwill",
    r"without cause|for convenience": "may terminate at any time for any reason days prior written notice",
    r"first (refusal|offer|negotiation)": "right of first refusal option offer negotiate notify days",
    r"change (of|in) control": "merger acquisition sale substantially all assets voting ownership",
    r"\bassign": "assign transfer rights obligations without prior written consent",
    r"(revenue|profit).* shar": "pay percent percentage net gross revenues sales royalty",
    r"(rais|lower|increas|chang)\w* .*price": "price increase not exceed fixed adjust per year",
    r"\bminimum": "minimum at least not less than purchase quantity per year",
    r"\bvolume": "maximum up to exceed excess additional more than per",
    r"intellectual property becomes|who owns": "hereby assigns right title and interest sole property work for hire",
    r"joint(ly)? own": "jointly owned joint ownership undivided interest inventions",
    r"licen[sc]e is granted": "hereby grants non-exclusive right license to use",
    r"transfer\w* .*licen[sc]e": "grants non-transferable license sublicense assign",
    r"licen[sc]e .*affiliate": "hereby grants affiliates subsidiaries sublicense",
    r"unlimited use": "unlimited number copies users license",
    r"perpetual|irrevocable": "grants perpetual irrevocable royalty-free worldwide license",
    r"escrow": "source code deposit escrow agent release",
    r"after terminat": "upon termination expiration continue period following transition inventory",
    r"\baudit": "audit inspect examine books records normal business hours",
    r"uncapped|unlimited liability": "except indemnification gross negligence willful misconduct limitation damages",
    r"liability (is )?(limited|capped)": "in no event liable exceed aggregate consequential indirect damages",
    r"liquidated|termination fee": "liquidated damages penalty pay termination fee",
    r"how long .*warrant": "warrants free from defects period days months delivery",
    r"\binsurance": "maintain insurance coverage policy liability occurrence additional insured",
    r"contest|\bsue\b": "not contest challenge attack validity ownership trademarks",
    r"beneficiar": "intended third party beneficiary enforce benefit",
}


def expand_query(query: str, glossary: Mapping[str, str]) -> str:
    """Drop the part that names the contract, and add the usual words of the clause that is asked for."""
    question = NAMING.sub("", query)
    asked = question[:300].partition("?")[0].lower()  # a later search also holds the answer so far
    return " ".join([question, *(words for pattern, words in CLAUSE_WORDS.items() if re.search(pattern, asked))])


# Verification. One changed figure, or "may" for "shall", changes a clause and barely changes its wording.

MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
NUMBER = r"\d+(?:\.\d+)?"
FIGURES = {
    "amount": rf"[$€£] ?{NUMBER}(?: (?:million|billion))?|{NUMBER}%",
    "date": rf"\b(?:{MONTH}) (?:\d\d?\b(?: \d{{4}})?|\d{{4}})",
    "period": rf"{NUMBER} (?:business )?(?:hour|day|week|month|year)",
}
SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(f"{SMALL} eighteen nineteen".split())} | {
    f"{ten} {unit}".strip(): 20 + 10 * tens + units
    for tens, ten in enumerate(TENS.split())
    for units, unit in enumerate(["", *SMALL.split()[1:10]])
}
MODAL = re.compile(r"\b(shall|must|will|may|can)( ?not| never)? (?:(?:\w+ly|also|be) )*(\w+)")


def verify(sentence: str, passage: str) -> list[str]:
    """Amounts, dates and periods must be the passage's, and so must what a party shall, may or may not do."""
    if f" {_bare(sentence)} " in f" {_bare(passage)} ":
        return []  # a quotation
    said, source = _plain(sentence), _plain(passage)
    broken = []
    for kind, pattern in FIGURES.items():
        stated = re.findall(pattern, source)
        for figure in re.findall(pattern, said):
            # "March 1" and "March 2024" both agree with "March 1 2024".
            if not any(figure == s or (kind == "date" and {*figure.split()} <= {*s.split()}) for s in stated):
                broken.append(f'the {kind} "{figure}" is not in the passage')
    duties = _duties(source)
    for verb, force in _duties(said):
        if (forces := [f for v, f in duties if v == verb]) and force not in forces:
            broken.append(f'the passage says "{forces[0]} {verb}", not "{force} {verb}"')
    return list(dict.fromkeys(broken))


def _plain(text: str) -> str:
    """One spelling for each figure: "thirty (30) days" is "30 days", and "the 1st day of May, 2024" "may 1 2024"."""
    text = re.sub(r"(?<=[a-z\d])-(?=[a-z])", " ", " ".join(text.lower().split()))
    text = re.sub(rf"\b({'|'.join(reversed(NUMBER_WORDS))})\b", lambda word: str(NUMBER_WORDS[word[1]]), text)
    for pattern, replacement in (
        (r"(?<=\d),(?=\d{3})|(?<=\d)\.00\b|(?<=\d)(st|nd|rd|th)\b|(?<=[$€£]) |\b(calendar|consecutive) ", ""),
        (r"\((\d+)\)", r"\1"),
        (r" ?(per ?cent\b|%)", "%"),
        (rf"\b(\d\d?) (?:day of )?({MONTH})\b", r"\2 \1"),
        (r",(?= \d{4})", ""),
    ):
        text = re.sub(pattern, replacement, text)
    return text


def _duties(text: str) -> list[tuple[str, str]]:
    """Each verb with its force: "shall", "may" or "may not". "Neither party may assign" forbids too."""
    found = []
    for clause in re.split(r"[.;:] |, (?:but|and|provided) ", text):
        negative_subject = re.match(r"(?:[^,]*, )?(?:neither|no|nothing|in no event)\b", clause)
        for modal, negation, verb in MODAL.findall(clause):
            force = "may not" if negation or negative_subject else "may" if modal in ("may", "can") else "shall"
            found.append((verb, force))
    return found


def _bare(text: str) -> str:
    return " ".join(word.strip(".,;:") for word in text.lower().split())
