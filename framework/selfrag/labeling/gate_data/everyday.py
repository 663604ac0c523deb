"""Model-written questions that sound like small talk and need a search.

A domain's training questions seldom say "I" or "you", or ask for a yes or a no, and greetings do. With only those two
kinds the gate would let the model make up an answer to "Can I cancel?".
"""

import random
from itertools import cycle, islice

_ACTIONS = (
    "cancel a booking|change the address|bring a guest|pay by card|use the gym|drive a hire car|take the tablets|"
    "sign the form|renew the permit|borrow a ladder|transfer the ticket|delete an account|claim for a taxi|"
    "swap shifts|wear a helmet|register in advance|keep the deposit|install updates|travel abroad|appeal"
)
_THINGS = (
    "subscription|parcel|invoice|boiler|insurance|pension|camera|prescription|lease|voucher|bicycle|visa|"
    "membership|printer|overtime|deposit|uniform|dishwasher|loan|locker"
)
_STATES = "covered|included|refundable|safe|free|required|taxed|still valid|late|blocked"
_TEMPLATES = (
    "Can I {action}?|Do I have to {action}?|Should I {action}?|Can we {action}?|Am I able to {action}?|"
    "Must I {action}?|Could I {action}?|Do we need to {action}?|Is it OK to {action}?|I want to {action}|"
    "Do I get a {thing}?|Do you offer a {thing}?|Can you replace my {thing}?|Will you check our {thing}?|"
    "Is my {thing} {state}?|Will my {thing} be {state}?|My {thing} is not working|I cannot find my {thing}|"
    "{thing} {state}|{action}"
)


def everyday_questions(count: int, rng: random.Random) -> list[str]:
    """Up to ``count`` distinct questions, cycling through the templates."""
    parts, questions = {"action": _ACTIONS, "thing": _THINGS, "state": _STATES}, dict[str, None]()
    for template in islice(cycle(_TEMPLATES.split("|")), 2 * count):
        text = template.format(**{name: rng.choice(words.split("|")) for name, words in parts.items()})
        questions[text.lower().rstrip("?") if rng.random() < 0.2 else text] = None
    return list(questions)[:count]
