"""Sparse recovery in a cosine or a learned basis, on an operator estimated from the pairs."""

import itertools
import math
import warnings
from abc import ABC, abstractmethod

import numpy as np
import torch
from scipy import fft
from torch import Tensor, nn

from illposed._core.errors import InputError
from illposed.recovery.instruments.base import Instrument
from illposed.recovery.linear import Pairs

MOST_ATOMS = 1024  # the lowest frequencies of a block
LEARNED_ATOMS, _LEARNED_FROM = 256, 4096  # blocks
FISTA_STEPS = 150
_VALIDATION_IMAGES = 24

MOST_SUPPORTS = 500_000


def omp(gram: Tensor, matches: Tensor, atoms: int) -> Tensor:
    """Orthogonal matching pursuit for many signals at once, from DᵀD and the rows yᵀD.

    Each step takes the atom that best matches the residual, and refits all taken so far.

    Args:
        gram: DᵀD, (atom, atom).
        matches: yᵀD, (signal, atom).
        atoms: How many to take.

    Examples:
        >>> recovery.omp(torch.eye(3), torch.tensor([[1.0, -4.0, 2.0]]), 1).round()
        tensor([[ 0., -4.,  0.]])
    """
    parts = matches.split(max(1, 2**21 // (atoms * len(gram))))
    return torch.cat([_pursue(gram, part.clone(), atoms) for part in parts])


def _pursue(gram: Tensor, matches: Tensor, atoms: int) -> Tensor:
    count, size = matches.shape
    # Row k holds every atom's product with the k-th orthonormal direction taken.
    directions, amounts = matches.new_zeros(count, atoms, size), matches.new_zeros(count, atoms)
    chosen = torch.zeros(count, atoms, dtype=torch.long, device=gram.device)
    floor = 1e-6 * gram.diagonal().max()
    for k in range(atoms):
        best = matches.abs().argmax(dim=1, keepdim=True)
        known = directions[:, :k].gather(2, best[:, None].expand(-1, k, 1))
        new = torch.baddbmm(gram[best], known.mT, directions[:, :k], alpha=-1)[:, 0]
        energy = new.gather(1, best)
        scale = torch.where(energy > floor, energy.rsqrt(), 0.0)  # 0: it adds nothing new
        amounts[:, k : k + 1] = matches.gather(1, best) * scale
        directions[:, k], chosen[:, k : k + 1] = new.mul_(scale), best
        matches.addcmul_(new, amounts[:, k : k + 1], value=-1)
    triangle = directions.gather(2, chosen[:, None].expand(-1, atoms, -1))
    diagonal = triangle.diagonal(dim1=1, dim2=2)
    diagonal += diagonal == 0
    weights = torch.linalg.solve_triangular(triangle, amounts[..., None], upper=True)[..., 0]
    return torch.zeros_like(matches).scatter_add_(1, chosen, weights)


def fista(gram: Tensor, matches: Tensor, penalty: float, steps: int = FISTA_STEPS) -> Tensor:
    """Minimise ½|y - Dc|² + penalty·|c|₁: a gradient step, shrinkage, and momentum.

    Args:
        gram: DᵀD, (atom, atom).
        matches: yᵀD, (signal, atom).
        penalty: The weight of the ℓ1 norm.
        steps: How many to take.

    Examples:
        >>> recovery.fista(torch.eye(2), torch.tensor([[3.0, 0.5]]), 1).round()
        tensor([[2., 0.]])
    """
    rate = 1 / _largest_eigenvalue(gram)
    codes = ahead = torch.zeros_like(matches)
    momentum = 1.0
    for _ in range(steps):
        moved = torch.addmm(ahead + rate * matches, ahead, gram, alpha=-rate)
        previous, codes = codes, nn.functional.softshrink(moved, rate * penalty)
        last, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead = codes + (last - 1) / momentum * (codes - previous)
    return codes


class SparseSolver(nn.Module, ABC):
    """A solver, with the one `setting` that is tuned on validation pairs."""

    basis: Tensor
    dictionary: Tensor
    gram: Tensor

    def __init__(self, instrument: Instrument, setting: float) -> None:
        super().__init__()
        self.instrument, self.shape, self.setting = instrument, instrument.x_shape, setting
        self.use(cosine_atoms(instrument.layout.block_shape(self.shape)))

    def use(self, basis: Tensor) -> None:
        dictionary = self.instrument.times(basis)  # each atom, as the instrument would see it
        for name, value in (
            ("basis", basis),
            ("dictionary", dictionary),
            ("gram", dictionary @ dictionary.T),
        ):
            self.register_buffer(name, value, persistent=False)

    def matches(self, y: Tensor) -> Tensor:
        rows = self.instrument.layout.rows(self.instrument.seen(y))
        return (rows - self.instrument.centre()[1]) @ self.dictionary.T

    def forward(self, y: Tensor) -> Tensor:
        rows = self.codes(self.matches(y)) @ self.basis + self.instrument.centre()[0]
        return self.instrument.layout.images(rows, self.shape)

    def tune(self, validation: Pairs) -> float:
        """Take the setting that does best on the validation pairs."""
        y, x = (images[:_VALIDATION_IMAGES] for images in validation)

        def error(setting: float) -> float:
            self.setting = setting
            return float((self(y) - x).square().mean().nan_to_num(math.inf))

        self.setting = min(self.candidates(y), key=error)
        return self.setting

    @abstractmethod
    def codes(self, matches: Tensor) -> Tensor: ...

    @abstractmethod
    def candidates(self, y: Tensor) -> list[float]: ...


class Omp(SparseSolver):
    """The setting is the number of atoms."""

    def codes(self, matches: Tensor) -> Tensor:
        return omp(self.gram, matches, int(self.setting))

    def candidates(self, y: Tensor) -> list[float]:
        return [2**n for n in range(8) if 2**n <= min(self.dictionary.shape)]


class LearnedOmp(Omp):
    """TRUST's two-step baseline: learn a dictionary from the training pairs, and then use OMP."""

    atoms: Tensor

    def __init__(self, instrument: Instrument, setting: float) -> None:
        super().__init__(instrument, setting)
        self.register_buffer("atoms", torch.zeros(LEARNED_ATOMS, self.basis.shape[1]))
        self.register_load_state_dict_post_hook(lambda module, _: module.use(module.atoms))

    def learn(self, x: Tensor) -> bool:
        """Returns whether the blocks were so few that its atoms may be copies of them."""
        from sklearn.decomposition import MiniBatchDictionaryLearning
        from sklearn.exceptions import ConvergenceWarning

        rows = self.instrument.layout.rows(x) - self.instrument.centre()[0]
        rows = rows[torch.randperm(len(rows))[:_LEARNED_FROM]]
        learner = MiniBatchDictionaryLearning(
            min(LEARNED_ATOMS, len(rows)), alpha=0.05, max_iter=3, batch_size=128, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # exact fits
            learner.fit((rows / rows.norm(dim=1).mean().clamp_min(1e-30)).numpy())
        atoms = torch.from_numpy(learner.components_)
        # OMP compares atoms by their match, so the instrument must see them all equally large.
        seen = self.instrument.times(atoms).norm(dim=1, keepdim=True)
        self.atoms[: len(atoms)] = atoms / seen.clamp_min(0.01 * seen.max() + 1e-30)
        self.use(self.atoms)
        return len(rows) < 4 * LEARNED_ATOMS


class Fista(SparseSolver):
    """The setting is the penalty."""

    def codes(self, matches: Tensor) -> Tensor:
        return fista(self.gram, matches, self.setting)

    def candidates(self, y: Tensor) -> list[float]:
        typical = float(self.matches(y).abs().amax(dim=1).mean())
        return [typical * 10 ** (-n / 2) for n in range(1, 11)]


def cosine_atoms(shape: tuple[int, int, int]) -> Tensor:
    """Orthonormal rows: the slowest cosines over a (channel, y, x) block.

    Args:
        shape: Of the block.

    Examples:
        >>> recovery.cosine_atoms((1, 4, 4)).shape
        torch.Size([16, 16])
    """
    frequencies = np.indices(shape).reshape(3, -1)
    order = np.argsort(np.hypot(*(frequencies[1:] / np.array(shape[1:])[:, None])), kind="stable")
    chosen = frequencies[:, order[:MOST_ATOMS]]
    axes = [fft.dct(np.eye(n), norm="ortho", axis=0)[k] for n, k in zip(shape, chosen, strict=True)]
    return torch.from_numpy(np.einsum("ac,ay,ax->acyx", *axes)).flatten(1).float()


def _largest_eigenvalue(gram: Tensor) -> float:
    vector = gram.diagonal().clone()
    for _ in range(30):
        vector = gram @ (vector / vector.norm().clamp_min(1e-30))
    return 1.02 * float(vector.norm()) or 1.0


def check_order(columns: int, order: int) -> None:
    if not 0 < order <= columns or math.comb(columns, order) > MOST_SUPPORTS:
        raise InputError(
            f"δ of order {order} needs every choice of {order} out of {columns} columns, and at "
            f"most {MOST_SUPPORTS:,} are tried. Lower `unknowns` or `sparsity`."
        )


def isometry_constant(matrix: np.ndarray, order: int) -> tuple[float, np.ndarray]:
    """δ of that order, exactly, by trying every support; and the vector that attains it.

    Args:
        matrix: A (measurements, unknowns) array.
        order: The sparsity of the vectors whose lengths it should keep.

    Examples:
        >>> recovery.isometry_constant(np.diag([1.0, 2.0]), 1)[0]
        3.0
    """
    columns = matrix.shape[1]
    check_order(columns, order)
    supports = np.array(list(itertools.combinations(range(columns), order)))
    excess = matrix.T @ matrix - np.eye(columns)
    blocks = excess[supports[:, :, None], supports[:, None, :]]
    worst = np.abs(np.linalg.eigvalsh(blocks)).max(axis=1).argmax()
    values, vectors = np.linalg.eigh(blocks[worst])
    extreme = np.zeros(columns)
    extreme[supports[worst]] = vectors[:, np.abs(values).argmax()]
    return float(np.abs(values).max()), extreme
