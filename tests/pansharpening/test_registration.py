"""`fuse` puts the cube where the pair shows it to be; a benchmark leaves it as stated."""

from functools import cache

import numpy as np
import pytest
from affine import Affine
from helpers.files import GRID, write_geotiff
from helpers.scenes import as_seen, random_cube, rmse
from illposed import pansharpening as ps
from illposed._core.errors import InputError
from illposed.pansharpening import studies
from scipy import ndimage

WIDE = random_cube(4, 200, 200)
TRUTH = WIDE[:, 36:164, 36:164]


@cache
def shifted(down, across):
    return np.stack([ndimage.shift(band, (down, across), order=5) for band in WIDE])


def displaced(down, across, ratio=4, side=128):
    """A georeferenced pair whose PAN shows other ground than it says; and that ground."""
    seen = shifted(down, across)[:, 36 : 36 + side, 36 : 36 + side].copy()
    cube = as_seen(WIDE[:, 36 : 36 + side, 36 : 36 + side], ratio)
    scene = ps.Scene.from_arrays(cube, seen.mean(axis=0), transform=(1, 0, 0, 0, -1, side))
    centred = ps.Sensor(phase=((ratio - 1) / 2,) * 2)
    return ps.Scene(scene.hs, scene.pan, sensor=centred, transform=scene.transform), seen


@pytest.mark.parametrize(
    "shift, ratio",
    [((0, 0), 4), ((0.7, -1.3), 4), ((-8, 3), 4), ((30, -21), 4), ((2, 5), 2), ((4, -9), 8)],
)
def test_a_displacement_is_measured_and_costs_nothing(shift, ratio):
    scene, truth = displaced(*shift, ratio)
    fused = ps.fuse(scene, "GSA")
    assert fused.attrs["shift"] == pytest.approx(shift, abs=0.1)
    assert any("displaced" in note for note in fused.attrs["notes"]) == any(shift)
    assert rmse(fused, truth) < 1.1 * rmse(ps.fuse(displaced(0, 0, ratio)[0], "GSA"), TRUTH)
    assert np.isnan(fused).mean() <= (abs(shift[0]) + abs(shift[1]) + ratio) / 128


@pytest.mark.parametrize("method", [name for name, m in ps.METHODS.items() if not m.is_network])
@pytest.mark.parametrize("shift", [(3, -3), (-7, 6)])
def test_every_method_gets_the_same_correction(method, shift):
    inner = np.s_[:, 12:-12, 12:-12]
    (scene, truth), (still, there) = displaced(*shift, side=80), displaced(0, 0, side=80)
    error = rmse(ps.fuse(scene, method)[inner], truth[inner])
    assert error < 1.2 * rmse(ps.fuse(still, method)[inner], there[inner])


def test_a_network_and_a_readers_function_get_it_too():
    scene, _ = displaced(0, 3)
    assert ps.fuse(scene, "HyperPNN", steps=1).attrs["shift"] == (0, 3)
    mine = ps.fuse(scene, lambda scene: ps.fuse(scene, "EXP"))
    np.testing.assert_array_equal(mine, ps.fuse(scene, "EXP"))


def test_told_to_leave_it_or_in_a_benchmark_the_stated_phase_stays():
    scene, truth = displaced(0, 3)
    left = ps.fuse(scene, "GSA", align=False)
    assert left.attrs["shift"] == (0, 0) and "displaced" not in str(left.attrs["notes"])
    assert rmse(left, truth) > 2 * rmse(ps.fuse(scene, "GSA"), truth)
    np.testing.assert_array_equal(studies.Trial(scene, "GSA").fused, left)
    assert ps.fuse(ps.reduce_scene(scene), "GSA").attrs["shift"] == (0, 0)


@pytest.mark.parametrize("ratio", [2, 4])
def test_without_georeferencing_the_pair_gives_the_phase(ratio):
    placed = displaced(0, 0, ratio)[0]
    plain = ps.Scene.from_arrays(placed.hs.values, placed.pan.values)
    fused = ps.fuse(plain, "MTF-GLP-FS")
    np.testing.assert_array_equal(fused, ps.fuse(placed, "MTF-GLP-FS"))
    assert plain.phase == (ratio // 2,) * 2 and "phase was measured" in fused.attrs["notes"][0]
    stated = ps.Scene.from_arrays(plain.hs, plain.pan, sensor=ps.Sensor(phase=(0, 0)))
    assert ps.fuse(stated, "EXP").attrs["shift"] == (0, 0)


def test_a_pan_of_another_place_is_refused():
    scene = ps.Scene.from_arrays(as_seen(TRUTH, 4), random_cube(1, 128, 128, seed=9)[0])
    with pytest.raises(InputError, match=r"at no shift.*--no-align"):
        ps.fuse(scene, "GSA")


@pytest.mark.parametrize("suffix", ["tif", "img", "nc"])
def test_score_names_the_shift_and_judges_our_cube_as_it_was_fused(tmp_path, command, suffix):
    scene = displaced(0, 6)[0]
    hs, pan = tmp_path / "hs.tif", tmp_path / "pan.tif"
    write_geotiff(hs, scene.hs.values, GRID @ Affine.scale(4))
    write_geotiff(pan, scene.pan.values[None], GRID)

    def scored(name, *options):
        out = tmp_path / f"{name}.{suffix}"
        assert command("fuse", hs, pan, "--method", "MTF-GLP-FS", "--out", out, *options)[0] == 0
        _, said, notes = command("score", out, "--hs", hs, "--pan", pan, "--indices", "D_lambda")
        assert "displaced by 6.0 PAN pixels" in notes
        return float(said.split()[1]), notes

    distortion, notes = scored("moved")
    assert distortion < 0.02 and "as `fuse` moved it" in notes
    assert "keep to the stated phase" in scored("left", "--no-align")[1]
