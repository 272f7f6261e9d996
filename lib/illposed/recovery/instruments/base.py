"""What the methods ask of an instrument, and the inverse of one whose operator is only applied."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor, nn

from illposed._core.solving import conjugate_gradients
from illposed.recovery.given import transposed
from illposed.recovery.linear import WHOLE, Fitted, Pairs, Partition
from illposed.recovery.networks.frame import Shape

_PIXELS_AT_ONCE = 2**19

_FIRST_STEPS, _MOST_STEPS = 10, 80
_MOVES = 10  # of the search for the prior's weight and the steps
_PROBES = 8


class Instrument(Fitted):
    """`seen(y)` is the form in which y is linear in x, and `predict(x)` estimates that.

    `form` and the tensors are all that a file needs to build it again.
    """

    planes: int  # of the image that an unrolled network works on
    can_imagine = True
    unsaved: tuple[str, ...] = ()  # tensors that only training needs, and so no file
    units = (1.0, 1.0)  # what the task divided y and x by

    def __init__(self, form: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.form: dict[str, Any] = form | {"kind": type(self).__name__}
        self.y_shape: Shape = tuple(form["y_shape"])
        self.x_shape: Shape = tuple(form["x_shape"])
        self.planes = self.x_shape[0]
        for name, value in tensors.items():
            if "." not in name:
                self.register_buffer(name, value.float().contiguous())

    @property
    def name(self) -> str:
        return self.form["name"] + (", on √y" if self.form.get("root") else "")

    def seen(self, y: Tensor) -> Tensor:
        return y.clamp_min(0).sqrt() if self.form.get("root") else y

    def predict(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def A(self, x: Tensor) -> Tensor:
        """The linear part of `predict`, by which an instrument is an operator like any other."""
        return self.predict(x) - self.predict(torch.zeros_like(x[:1]))

    def invert(self, y: Tensor) -> Tensor:
        """Ridge regression's estimate."""
        raise NotImplementedError

    def evidence(self, y: Tensor) -> Tensor:
        """Images that hold all that `correction` needs of y. The first `planes` are the start."""
        raise NotImplementedError

    def training_evidence(self, y: Tensor, x: Tensor) -> Tensor:
        """For the pairs that it was fitted on, as if each had been held out."""
        return torch.cat([self.evidence(part) for part in in_parts(y)])

    def imagined(self, x: Tensor) -> Tensor:
        """The evidence that these images would give, without noise."""
        y = self.predict(x)
        return self.evidence(y.clamp_min(0).square() if self.form.get("root") else y)

    def correction(self, evidence: Tensor, z: Tensor) -> Tensor:
        """R(y) − R(Â·z): what the measurements say that z lacks."""
        raise NotImplementedError

    def image(self, z: Tensor) -> Tensor:
        return z

    def picture(self) -> tuple[str, Tensor]:
        """What the operator is called, and a (y, x) picture of it."""
        raise NotImplementedError

    def completed(self, training: Pairs, validation: Pairs) -> "Instrument":
        """Fit what was left until this structure was chosen."""
        return self

    def keep(self, roles: tuple[str, ...]) -> "Instrument":
        """Drop the "inverse" or the "operator", where they are stored apart."""
        return self

    def slim(self) -> "Instrument":
        """A copy that is good for `residual` alone, and small."""
        return copy.deepcopy(self)

    def residual(self, y: Tensor, estimate: Tensor) -> Tensor:
        """‖y − Â·x̂‖ for each image, as a root mean square: an error that needs no truth."""
        return (self.seen(y) - self.predict(estimate)).square().mean((1, 2, 3)).sqrt()

    def training_residual(self, y: Tensor, x: Tensor) -> Tensor:
        """For the pairs that it was fitted on, as if each had been held out."""
        parts = in_parts(y)
        return torch.cat(list(map(self.residual, parts, x.split(len(parts[0])))))

    @property
    def holds_targets(self) -> bool:
        """Whether the training targets can be told from its tensors."""
        return False

    def unexplained(self, y: Tensor, x: Tensor) -> float:
        """The share of y's variance that the operator does not predict from the true images."""
        variance = float(self.seen(y).var(dim=0 if len(y) > 3 else (0, 2, 3)).mean())
        return float(self.residual(y, x).square().mean()) / max(variance, 1e-30)

    # Sparse solvers see the operator as a matrix on the rows of a layout.

    @property
    def layout(self) -> Partition:
        return WHOLE

    def centre(self) -> tuple[Tensor, Tensor]:
        """A typical row of x, and the row of y that it gives."""
        level = self.get_buffer("level").expand(1, *self.x_shape)
        return level.flatten(), self.predict(level).flatten()

    def times(self, rows: Tensor) -> Tensor:
        parts = rows.view(-1, *self.x_shape).split(32)
        return torch.cat([self.A(part).flatten(1) for part in parts])


class Ridge(nn.Module):
    def __init__(self, instrument: Instrument) -> None:
        super().__init__()
        self.instrument = instrument

    def forward(self, y: Tensor) -> Tensor:
        return self.instrument.invert(y)


def in_parts(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(max(1, _PIXELS_AT_ONCE // images[0].numel()))


def shapes_of(y: Tensor, x: Tensor) -> dict[str, Any]:
    return {"y_shape": list(y.shape[1:]), "x_shape": list(x.shape[1:])}


def best_shift(first: Tensor, second: Tensor) -> tuple[list[int], float]:
    """By how much to roll the `first` images so that they match the `second`, and how well.

    All frequencies count alike, so that the peak is sharp.
    """
    size = first.shape[2:]
    shared = (torch.fft.rfft2(first).conj() * torch.fft.rfft2(second, size)).sum(dim=(0, 1))
    match = torch.fft.irfft2(shared / shared.abs().clamp_min(1e-30), size)
    return list(divmod(int(match.argmax()), size[1])), float(match.max())


def gain_and_offset(predicted: Tensor, measured: Tensor) -> tuple[Tensor, Tensor]:
    """Least squares, with one gain for all and an offset for each channel."""
    means = [side.mean(dim=(0, 2, 3))[:, None, None] for side in (predicted, measured)]
    centred = predicted - means[0]
    gain = (centred * (measured - means[1])).sum() / centred.square().sum().clamp_min(1e-30)
    return gain, means[1] - gain * means[0]


class Solver(Instrument):
    """x̂ minimises ‖y − A·x‖² + Σ penalty·c², over the cosine coefficients c of x − level.

    The penalty is the noise's variance over each cosine's in the training targets. That is ridge
    regression with endless pairs, if the targets look alike everywhere. If they do not, as with a
    black border, x − level is also multiplied by a `support`.
    """

    level: Tensor  # (C, 1, 1), or an image where there is a `support`
    offset: Tensor  # y for a black x
    penalty: Tensor  # for each cosine, as is the response
    response: Tensor  # of AᵀA
    reach: Tensor  # the largest gain of `back` after A

    def A(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def adjoint(self, y: Tensor) -> Tensor:
        return transposed(self.A, y.new_zeros(len(y), *self.x_shape))(y)

    def back(self, y: Tensor) -> Tensor:
        """A rough inverse, in one pass."""
        return from_cosines(to_cosines(self.adjoint(y)) / (self.response + self.penalty))

    def predict(self, x: Tensor) -> Tensor:
        return self.A(x) + self.offset

    def _factor(self, name: str) -> Tensor | float:
        """A map that only some instruments have."""
        return self.get_buffer(name) if name in self._buffers else 1.0

    def _normal(self, x: Tensor) -> Tensor:
        support = self._factor("support")
        return support * self.adjoint(self.A(support * x))

    def invert(self, y: Tensor) -> Tensor:
        def system(c: Tensor) -> Tensor:
            return to_cosines(self._normal(from_cosines(c))) + self.penalty * c

        flat = self.level.expand(1, *self.x_shape)
        rest, diagonal = self.seen(y) - self.predict(flat), self.response + self.penalty
        right = to_cosines(self._factor("support") * self.adjoint(rest))
        first = to_cosines(self.back(rest)) if self.form["warm"] else torch.zeros_like(right)
        more = conjugate_gradients(
            system, right - system(first), diagonal.reciprocal().mul, self.form["steps"], axes=3
        )
        return flat + self._factor("support") * from_cosines(first + more)

    def evidence(self, y: Tensor) -> Tensor:
        start = self.invert(y)
        return torch.cat([start, self.back(self.seen(y) - self.predict(start))], dim=1)

    def correction(self, evidence: Tensor, z: Tensor) -> Tensor:
        start, rest = evidence.chunk(2, dim=1)
        return (rest - self.back(self.A(z - start))) / self.reach

    def _noise(self, residuals: Tensor) -> Tensor:
        """Its variance, for all cosines or for each."""
        return residuals.square().mean()

    def tuned(self, x: Tensor, validation: Pairs, rough: bool = False) -> Self:
        """Take the prior from the targets x, and its weight and the steps from validation pairs."""
        y, wanted = (side[: max(4, len(in_parts(validation[0])[0]) // 4)] for side in validation)
        support = self._factor("support")
        level = (support * x).mean(dim=(0, 2, 3))[:, None, None]
        self.register_buffer("level", level * support / torch.as_tensor(support).square().mean())
        power = to_cosines(x[:256] - self.level).square().mean(dim=0)
        power = _smoothed(power).clamp_min(1e-9 * power.max() + 1e-30)
        probes = sign_probes(self.x_shape)
        response = cosine_response(self._normal, probes)
        self.register_buffer("response", response)
        # With next to no noise the solver would not reach the prior, so the search starts above it.
        floor = 1e-4 * float((response * power).mean()) + 1e-30
        is_plain = "support" not in self._buffers
        noise = self._noise(self.seen(y) - self.predict(wanted))
        noise = noise.clamp_min(floor if is_plain else floor / 1000)

        @cache
        def error(weight: float, steps: int, warm: bool) -> float:
            self.register_buffer("penalty", weight * noise / power)
            self.form |= {"steps": steps, "warm": warm}
            return log_error(self.invert(y), wanted)

        weight, steps = 1.0, _FIRST_STEPS if is_plain else 3 * _FIRST_STEPS
        warm = is_plain and error(weight, steps, True) < error(weight, steps, False)
        for _ in range(0 if rough else _MOVES):
            moves = [
                (weight / 5, steps),
                (5 * weight, steps),
                (weight, min(2 * steps, _MOST_STEPS)),
            ]
            best = min(moves, key=lambda move: error(*move, warm))
            if error(*best, warm) > error(weight, steps, warm) - 0.05:
                break
            weight, steps = best
        self.register_buffer("penalty", weight * noise / power)
        self.form |= {"steps": steps, "warm": warm}
        probe = probes[:1]
        for _ in range(0 if rough else 12):
            probe = self.back(self.A(probe / probe.norm().clamp_min(1e-30)))
        self.register_buffer("reach", probe.norm().clamp_min(1))
        return self


def sign_probes(shape: tuple[int, ...], count: int = _PROBES) -> Tensor:
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(0)).sign()


def cosine_response(system: Callable[[Tensor], Tensor], probes: Tensor) -> Tensor:
    """Roughly by how much a symmetric `system` multiplies each cosine."""
    answers = to_cosines(system(from_cosines(probes)))
    return _smoothed((probes * answers).mean(dim=0).abs().cpu()).to(probes.device)


def log_error(estimate: Tensor, target: Tensor) -> float:
    """Minus the mean PSNR. Above 70 dB, where rounding decides, all count alike."""
    errors = (estimate - target).square().mean(dim=(1, 2, 3)).nan_to_num(torch.inf)
    return float(10 * errors.clamp_min(1e-7).log10().mean())


def _smoothed(spectrum: Tensor) -> Tensor:
    """Each cosine with its neighbours; the slowest differ too much from theirs."""
    smooth = torch.from_numpy(ndimage.gaussian_filter(spectrum.numpy(), (0, 1.5, 1.5)))
    smooth[:, :2, :2] = spectrum[:, :2, :2].maximum(smooth[:, :2, :2])
    return smooth


@cache
def _cosines(length: int, device: torch.device) -> Tensor:
    return torch.from_numpy(fft.dct(np.eye(length), norm="ortho", axis=0)).float().to(device)


def to_cosines(x: Tensor) -> Tensor:
    return _cosines(x.shape[2], x.device) @ x @ _cosines(x.shape[3], x.device).T


def from_cosines(c: Tensor) -> Tensor:
    return _cosines(c.shape[2], c.device).T @ c @ _cosines(c.shape[3], c.device)
