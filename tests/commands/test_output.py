from selfrag.cli.output import say_passage
from selfrag.records import Passage


def test_a_passages_code_keeps_its_lines_and_their_indentation(capsys):
    say_passage(1, Passage("p", "locks.md", "Locks", "Run:\n```\nif full:\n    open()\n```"), "score 1.00")
    shown = capsys.readouterr().out.splitlines()[2:]
    assert shown == ["    | Run:", "    | ```", "    | if full:", "    |     open()", "    | ```"]
