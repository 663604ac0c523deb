"""Rough names of documents, matched in a time that does not grow with the corpus."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from selfrag.corpus.questions.document_names import match_documents, match_keys
from selfrag.records import Passage


class DocumentLookup:
    """Reads the corpus once. It gives what ``match_documents`` would, from the few documents that a name may fit."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self._by_key: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for doc, group in groupby(passages, lambda passage: passage.doc):
            first = next(group)
            names = doc, first.title, first.url or ""
            for key in match_keys(*filter(None, (doc, first.url)), title=first.title):
                self._by_key[key].append(names)

    def match(self, names: list[str]) -> dict[str, list[str]]:
        keys = {key for name in names for key in match_keys(name, re.sub(r"[#?].*", "", name), title=name)}
        near = sorted({document for key in keys for document in self._by_key.get(key, ())})
        return match_documents(names, (Passage("", doc, title, "", url) for doc, title, url in near))
