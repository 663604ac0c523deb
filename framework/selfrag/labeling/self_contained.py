"""Model-written requests that need no evidence, so that the Retrieve gate has seen both sides."""

import random

_FIXED = (
    ("Hello!", "Hello! What would you like to know?"),
    ("Hi there", "Hello! What would you like to know?"),
    ("Hey", "Hello! What would you like to know?"),
    ("Good morning.", "Good morning! What would you like to know?"),
    ("Good evening", "Good evening! What would you like to know?"),
    ("Hello, are you there?", "Yes. What would you like to know?"),
    ("How are you today?", "Fine, thank you."),
    ("Thanks!", "You are welcome."),
    ("Thank you very much.", "You are welcome."),
    ("Great, that helped a lot", "You are welcome."),
    ("Thanks for your help", "You are welcome."),
    ("Goodbye.", "Goodbye!"),
    ("Bye for now", "Goodbye!"),
    ("That is all for today.", "Goodbye!"),
    ("Say hello.", "Hello!"),
    ("Wish me a good day.", "Have a good day!"),
)
_WORDS = ("garden", "window", "river", "yellow", "table", "morning", "paper", "bridge", "quiet", "orange", "letter")
_ECHOES = ('Repeat after me: "{}"', 'Write the words "{}".', "Type this back to me: {}", "Copy these words: {}")


def self_contained(count: int, rng: random.Random) -> list[tuple[str, str]]:
    """``count`` pairs of request and reply."""
    pairs = list(_FIXED)
    while len(pairs) < count:
        phrase = " ".join(rng.sample(_WORDS, rng.randint(2, 4)))
        pairs.append((rng.choice(_ECHOES).format(phrase), phrase))
    return rng.sample(pairs, count)
