import numpy as np
import pandas as pd
from illposed import cache


def test_results_come_back_whole_until_inputs_change_or_the_entry_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("ILLPOSED_CACHE", str(tmp_path))
    frame, calls = pd.DataFrame({"a": [1.5, np.nan], "b": ["x", "y"]}), []

    def remembered(inputs):
        return cache.remember("test", inputs, lambda: calls.append(1) or {"frame": frame})["frame"]

    for inputs in (np.zeros(3), np.zeros(3), np.ones(3)):
        pd.testing.assert_frame_equal(remembered(inputs), frame)
    assert len(calls) == 2
    for entry in tmp_path.rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:50])
    pd.testing.assert_frame_equal(remembered(np.ones(3)), frame)
    assert len(calls) == 3


def test_an_edited_function_has_another_fingerprint():
    assert cache.fingerprint(lambda x: x + 1) == cache.fingerprint(lambda x: x + 1)
    assert cache.fingerprint(lambda x: x + 1) != cache.fingerprint(lambda x: x + 2)
