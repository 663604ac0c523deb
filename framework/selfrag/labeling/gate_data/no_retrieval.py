"""Model-written requests that need no evidence, so that the Retrieve gate has seen both sides. No reply is taught."""

import random
from itertools import cycle, islice

_GREETINGS = (
    "Hello|Hi|Hey|Hi there|Hello there|Good morning|Good afternoon|Good evening|Greetings|Hello, anyone there?|"
    "Hey, I have a question|Hi, nice to meet you|Hello again|Morning|How are you?|How is it going?|"
    "Hi, how are you doing?|How have you been?|What's up?"
)
_THANKS_AND_GOODBYES = (
    "Thanks|Thank you|Thank you very much|Thanks for your help|Great, that helped a lot|Many thanks|Perfect, thanks|"
    "I appreciate it|That was useful|OK, got it|Cheers|Goodbye|Bye|Bye for now|See you later|That is all for today|"
    "Good night|Have a nice day|I have to go now"
)
_ABOUT_THE_MODEL = (
    "Who are you?|What are you?|What can you do?|Can you help me?|What are you for?|Introduce yourself|"
    "What is your name?|Who am I talking to?|Is this a real person?|Who made you?"
)
_COMPLAINTS = (
    "That's wrong|That is not right|No, that's incorrect|You are mistaken|That's not what I asked|That didn't help|"
    "Wrong answer|You misunderstood me|That makes no sense|This is useless|I don't believe you|You made that up|"
    "Your last answer was wrong|Not helpful|Never mind"
)
_PEOPLE = "she|he|my sister|the driver|our neighbour|the manager|my friend|the teacher"
_DEEDS = (
    "send the report by noon|open the window|need a new key|call the office|bring two chairs|read the letter|"
    "clean the table|book a room for Friday|water the plants|move the meeting to Monday|lock the back door|"
    "print the tickets|pay the bill today|check the list again|return the books|paint the fence"
)
_FILLERS = "Basically|To be honest|As a matter of fact|At the end of the day|Needless to say"
# The text to be rewritten, and the ways of asking.
_REWRITES = {
    "{Who} {verb}s {rest}.": "Repeat after me|Type this back to me|Copy these words|Turn this into a question|"
    "Rewrite as a question|Rephrase this sentence",
    "{who} {verb} {rest}": "Fix the grammar|Correct this sentence|Rewrite this in correct English|Proofread|"
    "Can you fix this",
    "{Verb} {rest}.": "Make this polite|Rewrite this politely|Say this more kindly|Rephrase this as a polite request",
    "{filler}, {who} {verb}s {rest}.": "Shorten this|Make this shorter|Rewrite this more briefly|Cut the filler|"
    "Simplify this sentence",
}


def no_retrieval_requests(count: int, rng: random.Random) -> list[str]:
    """Up to ``count`` distinct greetings, thanks, questions about the model, complaints and requests to rewrite."""
    kinds = islice(cycle((_GREETINGS, None, _COMPLAINTS, _THANKS_AND_GOODBYES, None, _ABOUT_THE_MODEL)), 4 * count)
    return list(dict.fromkeys(_remark(kind, rng) if kind else _rewrite(rng) for kind in kinds))[:count]


def _one_of(choices: str, rng: random.Random) -> str:
    return rng.choice(choices.split("|"))


def _remark(choices: str, rng: random.Random) -> str:
    request = _one_of(choices, rng)
    request += "" if request.endswith("?") else rng.choice(("", ".", "!"))
    return request.lower() if rng.random() < 0.25 else request


def _rewrite(rng: random.Random) -> str:
    who, (verb, rest), filler = _one_of(_PEOPLE, rng), _one_of(_DEEDS, rng).split(" ", 1), _one_of(_FILLERS, rng)
    template, instructions = rng.choice(list(_REWRITES.items()))
    given = template.format(who=who, Who=who.capitalize(), verb=verb, Verb=verb.capitalize(), rest=rest, filler=filler)
    return rng.choice(('{}: "{}"', "{}: {}", "{}. {}")).format(_one_of(instructions, rng), given)
