# %% [markdown]
# # Why attention might survive scrambling
#
# TRUST feeds raw measurements to a transformer. Its reason is a theorem: a good sensing matrix
# nearly keeps the inner products that attention is made of. This chapter proves it, tests it, and
# finds where it stops.
#
# > **The paper says** that [attention](../terms.md#Attention) computed on the measurements stays
# > close to attention on the image, within a bound set by the sensing matrix (§3.3, App. A, Fig.
# > 12).
# >
# > **You will learn** the restricted isometry property, how to compute its constant, and what the
# > bound leaves out. **Running time:** about 15 seconds.

# %% tags=["parameters"]
unknowns: int = 20  # the length of x in the exact computation {4..}
sparsity: int = 2  # k: the entries of x that are not 0 {@sparsity}
trials: int = 100  # random matrices for each point of Fig. 12 {2..}
data: str = ""  # a folder of your own pictures; empty for the open photographs {@path}
device: str = "auto"  # shared by all chapters; this light one always uses the CPU {@device}
seed: int = 0  # of every random choice {0..}

# %% tags=["setup"]
from itertools import combinations

import numpy as np
import pandas as pd
from illposed import plots, recovery, report
from scipy.special import softmax

report.begin(seed)
random = np.random.default_rng(seed)

# %% [markdown]
# ## Do inner products survive a measurement?
#
# A transformer cuts an image into *[tokens](../terms.md#Token)*, and lets each token attend to
# those that resemble it. Resemblance is an inner product. If the tokens $x$ are seen only as
# $y = Ax$, are the inner products still right?
#
# Call a vector *$k$-sparse* if at most $k$ of its entries are not zero. The *restricted isometry
# constant* $\delta_{2k}$ is the smallest number for which every $2k$-sparse $z$ obeys
#
# $$(1 - \delta_{2k}) \|z\|^2 \le \|Az\|^2 \le (1 + \delta_{2k}) \|z\|^2$$
#
# Take two $k$-sparse vectors of length 1. Their sum and their difference are $2k$-sparse, and an
# inner product is a difference of squared lengths:
# $4 \langle u, v \rangle = \|u + v\|^2 - \|u - v\|^2$. Each length is kept to within
# $\delta_{2k}$, so
#
# $$|\langle Ax, Ax' \rangle - \langle x, x' \rangle|
# \le \frac{\delta_{2k}}{4} \left( \|x + x'\|^2 + \|x - x'\|^2 \right) = \delta_{2k}$$
#
# Computing $\delta_{2k}$ means trying every set $S$ of $2k$ columns, and asking how far the
# eigenvalues of $A_S^\top A_S$ lie from 1. That is possible only for small matrices.


# %%
def gaussian_matrix(rows, columns):
    return random.standard_normal((rows, columns)) / np.sqrt(rows)  # it keeps lengths on average


def sparse_vectors(count, length, sparsity):
    chosen = random.random((count, length)).argsort(axis=1) < sparsity
    vectors = random.standard_normal((count, length)) * chosen
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def product_errors(A, u, v):
    return np.abs((u @ A.T * (v @ A.T)).sum(axis=1) - (u * v).sum(axis=1))


# %%
A = gaussian_matrix(40, 8)

delta = max(
    np.abs(np.linalg.eigvalsh(A[:, S].T @ A[:, S]) - 1).max() for S in combinations(range(8), 4)
)
assert np.isclose(delta, recovery.isometry_constant(A, 4)[0])

u, v = (sparse_vectors(300, 8, 2) for _ in range(2))
products = pd.DataFrame({"⟨x, x′⟩": (u * v).sum(1), "⟨Ax, Ax′⟩": (u @ A.T * (v @ A.T)).sum(1)})
report.figure(
    plots.scatter(products, *products), "Pairs of 2-sparse vectors. δ₄ is {d:.2f}.", d=delta
)

# %% [markdown]
# The points follow the diagonal, and none is further above or below it than $\delta_4$. How does
# that bound shrink as the instrument takes more measurements?

# %%
rows = {}
for measurements in (unknowns // 2, unknowns, 4 * unknowns, 16 * unknowns, 64 * unknowns):
    matrix = gaussian_matrix(measurements, unknowns)
    delta, _ = recovery.isometry_constant(matrix, 2 * sparsity)
    x, other = (sparse_vectors(20_000, unknowns, sparsity) for _ in range(2))
    errors = product_errors(matrix, x, other)
    rows[measurements] = {"δ": delta, "largest error": errors.max(), "mean error": errors.mean()}
exact = pd.DataFrame(rows).T.rename_axis("rows of A")
assert (exact["largest error"] <= exact["δ"]).all()

# %% tags=["bookkeeping"]
report.figure(plots.lines(exact, "error of the inner product", logx=True, logy=True))
report.table(
    "bound", exact, "Gaussian matrices with {n} columns, and 20,000 pairs each.", n=unknowns
)
report.source(recovery.isometry_constant)

# %%
report.claim(
    "For sparse unit vectors, the inner product's error is at most δ₂ₖ.",
    source="TRUST §3.3, App. A",
    ours=f"Proved above. In 100,000 pairs the error reached "
    f"{(exact['largest error'] / exact['δ']).max():.0%} of δ.",
    holds=(exact["largest error"] <= exact["δ"]).all(),
    evidence="arithmetic",
)
report.say(
    "The bound is true but loose. With half as many rows as columns, δ is {delta:.1f}, while the "
    "inner product of two unit vectors is never more than 1.",
    delta=exact["δ"].iloc[0],
)

# %% [markdown]
# ## How large is the error usually?
#
# Typical errors are far smaller than the worst. The paper averages over random trials, for
# matrices with orthonormal columns and for wide Gaussian ones.

# %%
length, sparsities = 256, pd.Index([1, 2, 4, 8, 16, 32, 64], name="k")
families = {
    "orthonormal": lambda: np.linalg.qr(random.standard_normal((length, length)))[0],
    **{f"Gaussian, {m} rows": lambda m=m: gaussian_matrix(m, length) for m in (192, 128, 64)},
}


def mean_errors(matrix):
    pairs = (np.split(sparse_vectors(32, length, k), 2) for k in sparsities)
    return [product_errors(matrix, *pair).mean() for pair in pairs]


typical = pd.DataFrame(
    {
        name: np.mean([mean_errors(draw()) for _ in range(trials)], 0)
        for name, draw in families.items()
    },
    sparsities,
)


# %%
report.figure(
    plots.lines(typical, "mean error", logx=True),
    "The error depends on the number of rows, about as 1/√rows, and hardly on the sparsity.",
)
report.claim(
    "Orthonormal columns keep inner products exactly, and wide Gaussian matrices nearly (within "
    "0.15).",
    source="TRUST Fig. 12",
    ours=f"The mean error is {typical.orthonormal.max():.0e} and at most "
    f"{typical.max(axis=None):.2f}.",
    holds=typical.orthonormal.max() < 1e-10 and typical.max(axis=None) < 0.15,
    evidence="experiment",
    budget=f"{trials} trials, 256 unknowns",
)

# %% [markdown]
# ## What does the theorem not say?
#
# **Real attention is not a plain inner product.** It is $\operatorname{softmax}(x^\top W x')$ with
# a learned $W$, where the softmax turns a row of scores into positive weights that sum to 1. An
# orthonormal $A$ has $\delta = 0$ and keeps $x^\top x'$ exactly, yet it turns $W$ into
# $A^\top W A$, which is a different matrix. A network could learn to undo that, but then it is the
# learning that helps, and not the bound. Below, the tokens are the patches of a photograph, and $W$
# compares their mean brightness and slopes.

# %%
photos = report.pictured(recovery.load_task("photos", data, size=96, pairs=14))
picture = photos.training.x[:1, :1]
grid = (picture.shape[2] // 16, picture.shape[3] // 16)
tokens = recovery.to_blocks(picture[..., : 16 * grid[0], : 16 * grid[1]], grid).double().numpy()
tokens = (tokens - tokens.mean()) / tokens.std() / 16
scrambled = tokens @ recovery.patch_matrix(keep=1.0).double().numpy().T

ramp = np.linspace(-1, 1, 16)
features = np.stack([np.ones(256), np.repeat(ramp, 16), np.tile(ramp, 16)]) / 16
maps = {
    f"{kind} on {name}": softmax(4 * seen @ weights @ seen.T, axis=1)
    for kind, weights in (("plain", np.eye(256)), ("with W", features.T @ features))
    for name, seen in (("x", tokens), ("y", scrambled))
}

# %%
plain, learned = (
    np.abs(maps[f"{k} on x"] - maps[f"{k} on y"]).sum(1).mean() / 2 for k in ("plain", "with W")
)
assert plain < 1e-4
report.figure(
    plots.images(maps, cmap="viridis"),
    "Row i shows where patch i attends. The first two maps are the same, and the last two are not.",
    taken_from=photos,
)
report.say(
    "With δ = 0, plain attention is kept ({plain:.0e}), but with a query-key matrix {learned:.0%} "
    "of the attention moves. So the bound does not carry over to a given query-key matrix.",
    plain=plain,
    learned=learned,
)

# %% [markdown]
# **The instrument may have no useful $\delta$.** If two unit columns of $A$ have the inner product
# $c$, then $\delta_2 \ge |c|$. In an endoscope, neighbouring pixels cast nearly the same shadow.
# The theorem also needs one $A$ acting on each token alone, while an endoscope or an MRI scanner
# mixes all tokens together.

# %%
columns = recovery.build_fibre(64).matrix.numpy()
columns /= np.linalg.norm(columns, axis=0)
neighbours = (columns[:, 1:] * columns[:, :-1]).sum(axis=0)

# %%
report.claim(
    "The endoscope's operator has a small δ (below 0.5), so that the bound says something there.",
    source="TRUST §3.3, Fig. 3",
    ours=f"Neighbouring columns have an inner product of {np.median(neighbours):.2f}, so δ₂ is at "
    "least that.",
    holds=False if np.median(neighbours) >= 0.5 else None,
    data="our simulated endoscope",
)

# %% [markdown]
# ## What we found

# %% tags=["bookkeeping"]
report.sum_up()

# %% [markdown]
# **Read on.** [Inside TRUST](trust-model.ipynb) builds the attention itself. The constant is from
# [Candès and Tao](../references.md#Candes-2005).

# %% [markdown]
# ## Exercises
#
# **1. Predict.** The theorem needs vectors of length 1. What happens to the error if both are ten
# times longer?

# %% tags=["answer"]
with report.answer():
    factor = product_errors(matrix, 10 * x, 10 * other).mean() / errors.mean()
    assert np.isclose(factor, 100)
    report.say("It grows {factor:.0f} times, and the softmax then exponentiates it.", factor=factor)

# %% [markdown]
# **2. Implement.** The *coherence* of a matrix is the largest $|\cos|$ between two different
# columns. For unit columns it equals $\delta_2$. Write it, for columns of any length.


# %% tags=["exercise"]
def coherence(A):
    ### BEGIN SOLUTION
    unit = A / np.linalg.norm(A, axis=0)
    return np.abs(unit.T @ unit - np.eye(A.shape[1])).max()
    ### END SOLUTION


# %% tags=["check"]
passed = report.check(
    lambda: [coherence(np.array([[2.0, -3], [0, 4]])), coherence(np.eye(3))],
    [0.6, 0],
    ([1, 1], "Every column is parallel to itself: leave out the diagonal."),
    ([24, 0], "Divide each column by its length first."),
    ([6, 0], "Divide each column by its length first."),
    hint="Make the columns unit vectors, and look at AᵀA off its diagonal, without the signs.",
)
### BEGIN HIDDEN TESTS
assert passed
### END HIDDEN TESTS

# %% [markdown]
# **3. Explore.** Turn two unit columns toward each other. How does $\delta_2$ depend on their
# angle?

# %% tags=["answer"]
with report.answer():
    angles = pd.Index(range(0, 91, 15), name="angle, degrees")
    columns = [np.array([[1, np.cos(t)], [0, np.sin(t)]]) for t in np.radians(angles)]
    deltas = pd.DataFrame({"δ₂": [recovery.isometry_constant(c, 2)[0] for c in columns]}, angles)
    report.figure(
        plots.lines(deltas, "δ₂"), "It is the cosine, which AᵀA − I has off its diagonal."
    )
