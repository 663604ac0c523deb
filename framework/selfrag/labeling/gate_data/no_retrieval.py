"""Model-written requests that need no evidence, so that the Retrieve gate has seen both sides."""

import random
from itertools import cycle, islice

Exchange = tuple[str, str]


def _each(text: str) -> list[str]:
    return text.split("|")


_SMALL_TALK = {
    "Hello! What would you like to know?": _each(
        "Hello|Hi|Hey|Hi there|Hello there|Good morning|Good afternoon|Good evening|Greetings|Hello, anyone there?|"
        "Hey, I have a question|Hi, nice to meet you|Say hello|Hello again|Morning"
    ),
    "Fine, thank you. What would you like to know?": _each(
        "How are you?|How are you today?|How is it going?|Hi, how are you doing?|How have you been?|Are you well?|"
        "What's up?"
    ),
    "You are welcome.": _each(
        "Thanks|Thank you|Thank you very much|Thanks for your help|Great, that helped a lot|Many thanks|"
        "Perfect, thanks|I appreciate it|That was useful|OK, got it|Cheers"
    ),
    "Goodbye!": _each(
        "Goodbye|Bye|Bye for now|See you later|That is all for today|Good night|Have a nice day|I have to go now"
    ),
    "I answer questions from the documents, and cite them.": _each(
        "Who are you?|What can you do?|Can you help me?|What are you for?|Introduce yourself"
    ),
}
_OPERATIONS = {
    "+": _each("{} plus {}|{} + {}|the sum of {} and {}|{} added to {}|{}+{}"),
    "-": _each("{} minus {}|{} - {}|{} less {}|{} take away {}"),
    "*": _each("{} times {}|{} * {}|{} multiplied by {}|the product of {} and {}|{} x {}"),
    "/": _each("{} divided by {}|{} / {}|{} over {}"),
}
_SUMS = _each("What is {}?|What's {}?|Calculate {}.|{}|How much is {}?|Work out {}|{} = ?|Can you compute {}?|Find {}.")
_PEOPLE = _each("she|he|my sister|the driver|our neighbour|the manager|my friend|the teacher")
_DEEDS = [
    deed.split(" ", 1)
    for deed in _each(
        "send the report by noon|open the window|need a new key|call the office|bring two chairs|read the letter|"
        "clean the table|book a room for Friday|water the plants|move the meeting to Monday|lock the back door|"
        "print the tickets|pay the bill today|check the list again|return the books|paint the fence"
    )
]
_FILLERS = _each("basically|to be honest|as a matter of fact|at the end of the day|needless to say")
_REWRITES = {
    "copy": _each("Repeat after me|Type this back to me|Copy these words|Say this|Repeat this text"),
    "fix": _each("Fix the grammar|Correct this sentence|Rewrite this in correct English|Proofread|Can you fix this"),
    "polite": _each("Make this polite|Rewrite this politely|Say this more kindly|Rephrase this as a polite request"),
    "short": _each("Shorten this|Make this shorter|Rewrite this more briefly|Cut the filler|Simplify this sentence"),
    "question": _each("Turn this into a question|Rewrite as a question|Rephrase this sentence as a question"),
}


def self_contained(count: int, rng: random.Random) -> list[Exchange]:
    """Up to ``count`` distinct requests with their replies: small talk, rewriting and arithmetic."""
    makers = islice(cycle((_small_talk, _rewrite, _arithmetic, _rewrite)), 4 * count)
    return list(dict(make(rng) for make in makers).items())[:count]


def _small_talk(rng: random.Random) -> Exchange:
    request, reply = rng.choice([(text, reply) for reply, texts in _SMALL_TALK.items() for text in texts])
    request += "" if request.endswith("?") else rng.choice(("", ".", "!"))
    return request.lower() if rng.random() < 0.25 else request, reply


def _arithmetic(rng: random.Random) -> Exchange:
    """The reply is the sum itself. Decoding works it out, as a small model cannot."""
    sign = rng.choice(list(_OPERATIONS))
    left, right = (rng.randint(2, rng.choice((12, 99, 999))) for _ in range(2))
    return rng.choice(_SUMS).format(rng.choice(_OPERATIONS[sign]).format(left, right)), f"{left} {sign} {right} ="


def _rewrite(rng: random.Random) -> Exchange:
    who, (verb, rest), kind = rng.choice(_PEOPLE), rng.choice(_DEEDS), rng.choice(list(_REWRITES))
    sentence = f"{who[0].upper()}{who[1:]} {verb}s {rest}."
    given, wanted = {
        "copy": (sentence, sentence),
        "fix": (f"{who} {verb} {rest}", sentence),
        "polite": (f"{verb.capitalize()} {rest}.", f"Could you please {verb} {rest}?"),
        "short": (f"{rng.choice(_FILLERS).capitalize()}, {who} {verb}s {rest}.", sentence),
        "question": (sentence, f"Does {who} {verb} {rest}?"),
    }[kind]
    return rng.choice(('{}: "{}"', "{}: {}", "{}. {}")).format(rng.choice(_REWRITES[kind]), given), wanted
