"""Model-written factual questions that a team's documents are unlikely to answer."""

from importlib.resources import files


def out_of_domain_questions(*, for_training: bool) -> list[str]:
    """The training split (three in five) teaches the gate to retrieve for any fact. The rest calibrate confidence."""
    lines = files(__package__).joinpath("out_of_domain.txt").read_text(encoding="utf-8").splitlines()
    return [line for number, line in enumerate(lines) if (number % 5 < 3) == for_training]
