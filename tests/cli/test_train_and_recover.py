import os
import socket
import subprocess
import sys

import numpy as np
import torch
from helpers.files import write_pairs
from illposed import recovery


def test_a_model_trained_on_own_pairs_recovers_new_measurements(tmp_path, command):
    measurements, targets = write_pairs(tmp_path / "all.npz", 400)
    np.savez(tmp_path / "pairs.npz", measurements=measurements[3:], targets=targets[3:])
    (tmp_path / "new").mkdir()
    for number in range(3):
        np.save(tmp_path / "new" / f"shot.{number}.npy", measurements[number])
    model, out = tmp_path / "m.safetensors", tmp_path / "out"
    assert command("train", tmp_path / "pairs.npz", "--out", model, "-p", "steps", "4")[0] == 0
    assert command("recover", model, tmp_path / "new", "--out", out)[0] == 0
    recovered = np.stack([np.load(out / f"shot.{number}.npy").squeeze() for number in range(3)])
    assert np.abs(recovered - targets[:3]).mean() < 0.1 * targets.std()
    assert "--overwrite" in command("recover", model, tmp_path / "new", "--out", out)[2]
    np.save(tmp_path / "other.npy", np.ones((2, 30)))
    assert "trained on" in command("recover", model, tmp_path / "other.npy", "--out", out)[2]
    assert (
        "not a recovery model" in command("recover", tmp_path / "other.npy", out, "--out", out)[2]
    )


def test_two_processes_train_as_one_does(tmp_path, command):
    write_pairs(tmp_path / "pairs.npz", seed=1)
    arguments = ["train", tmp_path / "pairs.npz", "--method", "TRUST-linear", "-p", "steps", "8"]
    arguments += ["-p", "width", "16", "-p", "mixed_precision", "false", "--device", "cpu", "--out"]
    assert command(*arguments, tmp_path / "one.safetensors")[0] == 0
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "illposed"]
    environment = os.environ | {"ILLPOSED_CACHE": str(tmp_path / "cache")}
    subprocess.run(
        [*launch, *arguments, tmp_path / "two.safetensors"],
        env=environment,
        check=True,
        timeout=300,
    )
    one, two = (recovery.load_model(tmp_path / f"{n}.safetensors") for n in ("one", "two"))
    torch.testing.assert_close(two.module.state_dict(), one.module.state_dict(), atol=1e-4, rtol=0)
