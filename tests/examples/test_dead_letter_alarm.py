import runpy
from pathlib import Path

APP = Path(__file__).parents[2] / "examples" / "dead_letter_alarm" / "app.py"


def test_a_poison_message_pages_and_a_redrive_clears_the_alarm(capsys):
    runpy.run_path(str(APP))

    assert capsys.readouterr().out.splitlines() == [
        *["worker: no price for kettle"] * 3,
        "pager: dead-orders went from OK to ALARM",
        "worker: charged 30 for kettle",
        "pager: dead-orders went from ALARM to OK",
    ]
