"""The error model of spelling correction: the words that someone may have meant, and how likely each slip is."""

from collections.abc import Iterator

# Among all slips, one given wrong or extra letter is rarer than one given letter dropped, doubled or swapped.
RARE_SLIP = 0.1
TWO_SLIPS, LONG_WORD = 0.02, 8
_VOWELS = "aeiou"


def slips(word: str) -> dict[str, float]:
    """Each word of the same script at a Damerau-Levenshtein distance of 1.

    A long word may also have two misspellings of the kind that is made by ear, as "neccesary" has.
    """
    block = ord(word[len(word) // 2]) & ~0x7F
    letters = [c for c in map(chr, range(block, block + 0x80)) if c.isalpha() and c == c.lower()]
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
    by_ear = list(_by_ear(word))
    twice = [second for first in by_ear for second in _by_ear(first)] if len(word) >= LONG_WORD else []
    rare = [left + letter + right[1:] for left, right in cuts[:-1] for letter in (*letters, "")]
    common = [left + letter + right for left, right in cuts for letter in letters]
    common += [left + right[1] + right[0] + right[2:] for left, right in cuts[:-2]]
    likelihoods = dict.fromkeys(twice, TWO_SLIPS) | dict.fromkeys(rare, RARE_SLIP) | dict.fromkeys(common + by_ear, 1.0)
    return {other: likelihood for other, likelihood in likelihoods.items() if other != word}


def _by_ear(word: str) -> Iterator[str]:
    """With another vowel, a single letter for a double one, or a double consonant for a single one."""
    for i in range(1, len(word)):
        left, letter, right = word[:i], word[i], word[i + 1 :]
        if letter == left[-1]:
            yield left + right
        elif letter in _VOWELS:
            yield from (left + vowel + right for vowel in _VOWELS if vowel != letter)
        elif not right.startswith(letter):
            yield left + 2 * letter + right
