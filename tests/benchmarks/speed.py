"""Times as multiples of one copy of a 159×600×600 cube, all in this process.

python tests/benchmarks/speed.py [cuda] [NAME...]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from helpers.scenes import tiled_pines
from illposed import pansharpening as ps
from illposed.recovery import scores, sparse


def seconds(call, repeats=5):
    """The median after a warm-up, or the one call if it takes long."""
    times = []
    while len(times) <= repeats and sum(times) < 10:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:] or times)


def r_pnn_step(scene):
    """One step on one whole band, with both losses."""
    from illposed.pansharpening.methods.networks import zero_shot
    from illposed.pansharpening.methods.networks.architectures import PNN
    from illposed.pansharpening.methods.networks.convergence import INHERITED
    from illposed.pansharpening.methods.networks.run import Run, adam
    from illposed.pansharpening.observation import observe

    run = Run("R-PNN", observe(scene.select_bands([0])), steps=1, published=False)
    network = run.build(lambda: PNN(1, (7, 5, 3)))
    task = zero_shot.Sharpening(run, network, run.scaled.hs, thresholded=True)
    optimiser, whole = adam(network.parameters(), 1e-5), zero_shot.patches_of(run, 600)
    return lambda: zero_shot.tune(task, optimiser, whole, 1, 0.5, "tuning", INHERITED, band=0)


def inference(method, scene, folder, device):
    path, part = folder / f"{method}.safetensors", scene.middle(12)
    ps.fuse(part, method, steps=2, save_weights=path, device="cpu")
    return lambda: ps.fuse(scene, method, weights=path, device=device)


def gdal_brovey(scene, folder):
    """Weighted Brovey with cubic resampling, from uncompressed files in the page cache."""
    import rasterio
    from helpers.files import write_pair

    hs, pan = write_pair(folder, scene)
    source = "<SourceFilename>{}</SourceFilename><SourceBand>{}</SourceBand>".format
    bands = "".join(
        f'<SpectralBand dstBand="{n}">{source(hs, n)}</SpectralBand>' for n in range(1, 160)
    )
    (folder / "sharp.vrt").write_text(
        '<VRTDataset subClass="VRTPansharpenedDataset"><PansharpeningOptions>'
        f"<NumThreads>2</NumThreads><PanchroBand>{source(pan, 1)}</PanchroBand>{bands}"
        "</PansharpeningOptions></VRTDataset>"
    )

    def read():
        with rasterio.open(folder / "sharp.vrt") as file:
            return file.read()

    return read


def cases(folder, side=600, device="cpu"):
    """name: (what is allowed, in copies; a function that prepares the call)"""
    from sklearn.linear_model import orthogonal_mp_gram
    from torchmetrics.functional import image as theirs

    scene = tiled_pines(side)
    fused = ps.fuse(scene, "MTF-GLP-FS", device="cpu")
    pair = [torch.from_numpy(cube.values)[None] for cube in (fused, scene.reference)]
    pictures = torch.rand(2, 16, 3, *[min(224, side // 2)] * 2)
    atoms = torch.nn.functional.normalize(torch.randn(256, 64))
    gram, matches = atoms @ atoms.T, torch.randn(side**2 // 90, 64) @ atoms.T

    def scoring(*names):
        return lambda: lambda: ps.score(fused, scene, names, device=device)

    def fusing(name, **options):
        return lambda: lambda: ps.fuse(scene, name, device=device, **options)

    def other(function, *arguments, **options):
        return None, lambda: lambda: function(*arguments, **options)

    return {
        "ERGAS": (2, scoring("ERGAS")),
        "SAM": (2, scoring("SAM")),
        "Q2n": (15, scoring("Q2n")),
        "D_lambda": (5, scoring("D_lambda")),
        "D_s": (5, scoring("D_s")),
        "D_rho": (10, scoring("D_rho", "D_rho_PAN")),
        "BT-H": (5, fusing("BT-H")),
        "MF": (5, fusing("MF")),
        "HySURE": (300, fusing("HySURE")),
        "Consistent": (20, fusing("Consistent")),
        "HSpeNet inference": (20, lambda: inference("HSpeNet", scene, folder, device)),
        "ViT-head inference": (None, lambda: inference("ViT-head", scene, folder, device)),
        "Diffusion, one level": (None, fusing("Diffusion", levels=1)),
        "Diffusion, no prior": (None, fusing("Diffusion", prior=False)),
        "R-PNN step": (8, lambda: r_pnn_step(scene)),
        "GDAL Brovey": (None, lambda: gdal_brovey(scene, folder)),
        "torchmetrics ERGAS": other(theirs.error_relative_global_dimensionless_synthesis, *pair),
        "torchmetrics SAM": other(theirs.spectral_angle_mapper, *pair),
        "SSIM": other(scores.ssim, *pictures),
        "torchmetrics SSIM": other(
            theirs.structural_similarity_index_measure,
            *pictures,
            gaussian_kernel=False,
            kernel_size=7,
            data_range=1.0,
        ),
        "OMP": other(sparse.omp, gram, matches, 16),
        "scikit-learn OMP": other(
            orthogonal_mp_gram, gram.numpy(), np.ascontiguousarray(matches.T), n_nonzero_coefs=16
        ),
    }


def main(names):
    device = names.pop(0) if names[:1] == ["cuda"] else "cpu"
    torch.set_num_threads(2)
    torch.manual_seed(0)
    cube = torch.rand(159, 600, 600)
    print(f"{'':20}{'seconds':>9}{'copy, ms':>10}{'copies':>9}{'allowed':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for name, (allowed, prepare) in cases(Path(folder), device=device).items():
            if not names or name in names:
                took, copy = seconds(prepare()), seconds(cube.clone, 7)
                print(
                    f"{name:20}{took:9.3f}{1000 * copy:10.0f}{took / copy:9.1f}{allowed or '':>9}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
