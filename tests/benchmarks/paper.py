"""Starts the `paper` profile at its real sizes, on made-up files, and gives each chapter's memory.

python tests/benchmarks/paper.py FOLDER CHAPTER... [-p NAME VALUE...]

The files take 10 GB in FOLDER, and are kept. Every training has one step.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers.files import write_fastmri, write_prisma

ONE_STEP = ("steps", "pretrained_steps", "photo_steps", "network_steps", "small_steps")


def blotches(side, seed, channels=1):
    """(channel, y, x) from 0 to 1, with detail at two scales."""
    random = np.random.default_rng(seed)

    def plane(cells):
        coarse = Image.fromarray(random.random((cells, cells), np.float32))
        return np.array(coarse.resize((side, side), Image.Resampling.BILINEAR))

    return np.stack([0.7 * plane(side // 24) + 0.3 * plane(side // 4) for _ in range(channels)])


def write_files(folder):
    for part in ("imagenet", "prisma", "fastmri/singlecoil_train", "fastmri/singlecoil_val"):
        (folder / part).mkdir(parents=True)
    for n in range(12_000):
        picture = np.uint8(255 * blotches(256, n, 3)).transpose(1, 2, 0)
        Image.fromarray(picture).save(folder / "imagenet" / f"{n}.jpg")
    for n in range(108 + 320):
        path = folder / "fastmri" / f"singlecoil_{'val' if n < 108 else 'train'}" / f"{n}.h5"
        write_fastmri(path, blotches(224, n, 36), subject=str(n))
    product = folder / "prisma" / "PRS_L2D_STD_20211030044526_20211030044530_0001.he5"
    write_prisma(product, 1000, 1000, pattern=0.2 + blotches(6000, 0)[0])


def held(process):
    """Bytes of a process and its children, without files that are only mapped."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss - each.memory_info().shared
    return total


def start(folder, chapter, more):
    from illposed.book import chapters

    known = chapters.select([chapter])[0].parameters
    values = dict.fromkeys(ONE_STEP, "1") | {"scenes": "prisma-dhaka", "published": "false"}
    given = [word for name in values.keys() & known for word in ("-p", name, values[name])]
    command = ["run", chapter, "--profile", "paper", "--out", str(folder / "report"), *given, *more]
    environment = os.environ | {"ILLPOSED_DATA": str(folder / "data")}
    process = psutil.Popen([sys.executable, "-m", "illposed", *command], env=environment)
    started, peak = time.monotonic(), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(peak, held(process))
            process.wait(0.3)
    minutes = (time.monotonic() - started) / 60
    print(f"{chapter}: status {process.returncode}, {peak / 1e9:.1f} GB, {minutes:.0f} minutes")


if __name__ == "__main__":
    folder, *words = sys.argv[1:]
    count = [*words, "-p"].index("-p")
    if not (Path(folder) / "data").exists():
        write_files(Path(folder) / "data")
    for chapter in words[:count]:
        start(Path(folder), chapter, words[count:])
