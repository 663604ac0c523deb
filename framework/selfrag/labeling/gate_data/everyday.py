"""Model-written questions that sound like small talk and need a search.

A domain's training questions seldom say "I" or "you", or ask for a yes or a no, and greetings do. With only those two
kinds the gate would let the model make up an answer to "Can I cancel?".
"""

import random
from itertools import cycle, islice

_DEEDS = (
    "cancel a booking|change the address|bring a guest|pay by card|use the gym|drive a hire car|take the tablets|"
    "sign the form|renew the permit|borrow a ladder|transfer the ticket|delete an account|claim for a taxi|"
    "swap shifts|wear a helmet|register in advance|keep the deposit|install updates|travel abroad|appeal"
)
_THINGS = (
    "subscription|parcel|invoice|boiler|insurance|pension|camera|prescription|lease|voucher|bicycle|visa|"
    "membership|printer|overtime|deposit|uniform|dishwasher|loan|locker"
)
_STATES = "covered|included|refundable|safe|free|required|taxed|still valid|late|blocked"
_FORMS = (
    "Can I {deed}?|Do I have to {deed}?|Should I {deed}?|Can we {deed}?|Am I able to {deed}?|Must I {deed}?|"
    "Could I {deed}?|Do we need to {deed}?|Is it OK to {deed}?|I want to {deed}|Do I get a {thing}?|"
    "Do you offer a {thing}?|Can you replace my {thing}?|Will you check our {thing}?|Is my {thing} {state}?|"
    "Will my {thing} be {state}?|My {thing} is not working|I cannot find my {thing}|{thing} {state}|{deed}"
)


def everyday_questions(count: int, rng: random.Random) -> list[str]:
    """Up to ``count`` distinct ones, in each form by turns."""
    parts, asked = {"deed": _DEEDS, "thing": _THINGS, "state": _STATES}, dict[str, None]()
    for form in islice(cycle(_FORMS.split("|")), 2 * count):
        text = form.format(**{name: rng.choice(words.split("|")) for name, words in parts.items()})
        asked[text.lower().rstrip("?") if rng.random() < 0.2 else text] = None
    return list(asked)[:count]
