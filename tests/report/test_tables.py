from unittest import mock

import pandas as pd
from bs4 import BeautifulSoup
from illposed import report


def shown(frame, **options):
    with mock.patch("IPython.display.display") as display:
        report.table("t", frame, **options)
    return BeautifulSoup(display.call_args[0][0]["text/html"], "html.parser")


def test_steps_are_whole_times_are_plain_and_columns_say_which_way_is_better():
    frame = pd.DataFrame({"PSNR": [1.0, 2], "SAM": 1, "steps": [195.6, 3], "seconds": [0.004, 1.5]})
    table = shown(frame, best={"PSNR": True}, higher_is_better={"SAM": False})
    assert [th.text for th in table.thead("th")] == ["", "PSNR↑", "SAM↓", "steps", "seconds"]
    assert [td.text for td in table("td")] == ["1", "1", "196", "<0.01", "2", "1", "3", "1.50"]
    assert [b.text for b in table("b")] == ["2"]


def test_only_small_columns_have_exponents_and_only_numbers_a_direction():
    frame = pd.DataFrame({"shift": [0.47, -4e-3, 1e-9], "gap": [3e-7, 2e-3, 0.05], "name": "a"})
    table = shown(frame, digits=2, higher_is_better=False)
    assert [th.text for th in table.thead("th")] == ["", "shift↓", "gap↓", "name"]
    assert [td.text for td in table("td")][::3] == ["0.47", "0.00", "0.00"]
    assert [td.text for td in table("td")][1::3] == ["3e−07", "2e−03", "0.05"]
