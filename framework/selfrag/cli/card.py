"""``selfrag card``"""

from selfrag.cli import options


def card(run: options.RunName, trust: options.Trust = False) -> None:
    """Bring a run's card up to date, measuring its default preset on test if that has changed."""
    from selfrag.api import Run
    from selfrag.cli.output import say
    from selfrag.run.open import locate_run

    say(f"The card is {Run(locate_run(run).path).card(trust_plugin_code=trust)}")
