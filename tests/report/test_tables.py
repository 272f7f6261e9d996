import pandas as pd
from bs4 import BeautifulSoup
from illposed import report


def test_steps_are_whole_times_are_plain_and_columns_say_which_way_is_better(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda b, raw: shown.append(b["text/html"]))
    frame = pd.DataFrame({"PSNR": [1.0, 2], "SAM": 1, "steps": [195.6, 3], "seconds": [0.004, 1.5]})
    report.table("t", frame, best={"PSNR": True}, higher_is_better={"SAM": False})
    table = BeautifulSoup(shown[0], "html.parser")
    assert [th.text for th in table.thead("th")] == ["", "PSNR↑", "SAM↓", "steps", "seconds"]
    assert [td.text for td in table("td")] == ["1", "1", "196", "<0.01", "2", "1", "3", "1.50"]
    assert [b.text for b in table("b")] == ["2"]
