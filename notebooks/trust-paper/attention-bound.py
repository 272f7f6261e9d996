# %% [markdown]
# # Does attention survive scrambling?
#
# A transformer compares the parts of an image with each other, which is called *attention*. TRUST
# gives it scrambled measurements instead of an image. Its reason is a theorem: good scrambling
# nearly keeps those comparisons. We prove it, and find where it stops.

# %% [markdown]
# > **The paper says** that [attention](../terms.md#Attention) computed on the measurements stays
# > close to attention on the image, within a bound set by the sensing matrix (§3.3, App. A, Fig.
# > 12).
# >
# > **You will learn** the restricted isometry property, how to compute its constant, and what the
# > bound leaves out. **Running time:** about 15 seconds.

# %% tags=["main-parameters"]
unknowns: int = 20  # the length of x in the exact computation {4..}
sparsity: int = 2  # k: the entries of x that are not 0 {@sparsity}
trials: int = 100  # random matrices for each point of Fig. 12 {2..}
data: str = ""  # a folder of your own pictures; empty for the open photographs {@path}
seed: int = 0  # of every random choice {0..}

# %% [markdown] tags=["rerun"]
# **Try this.** Set `sparsity` to `1`. Sparser vectors have a tighter bound, so look how the line
# for δ drops in the second chart.

# %% tags=["parameters"]
device: str = "auto"  # shared by all chapters; this light one always uses the CPU {@device}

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
# A transformer cuts an image into pieces called *[tokens](../terms.md#Token)*, and lets each attend
# to those that resemble it. In **TRUST Eq. 3**, resemblance is the *inner product*
# $\langle x, x' \rangle$, also called the dot product: multiply matching entries, and add up. If
# the tokens are seen only as $y = Ax$, as in **TRUST Eq. 4**, are the inner products still right?
#
# Call a vector *$k$-sparse* if at most $k$ of its entries are not zero. Let $\delta$ be the largest
# share by which $A$ changes the squared length of any $2k$-sparse vector. This is its *restricted
# isometry constant*:
#
# $$(1 - \delta) \|z\|^2 \le \|Az\|^2 \le (1 + \delta) \|z\|^2$$
#
# Now take two $k$-sparse vectors of length 1. Their sum and their difference are $2k$-sparse, and
# an inner product is a difference of squared lengths. Indeed, $4 \langle x, x' \rangle$ is
# $\|x + x'\|^2$ minus $\|x - x'\|^2$. Each of those is kept to within the share $\delta$, so
#
# $$|\langle Ax, Ax' \rangle - \langle x, x' \rangle|
# \le \frac{\delta}{4} \left( \|x + x'\|^2 + \|x - x'\|^2 \right) = \delta$$
#
# To compute $\delta$ we must try every set of $2k$ columns, which is possible only for small
# matrices.


# %% tags=["bookkeeping"]
def gaussian_matrix(rows, columns):
    return random.standard_normal((rows, columns)) / np.sqrt(rows)  # it keeps lengths on average


def sparse_vectors(count, length, sparsity):
    chosen = random.random((count, length)).argsort(axis=1) < sparsity
    vectors = random.standard_normal((count, length)) * chosen
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def product_errors(A, u, v):
    return np.abs((u @ A.T * (v @ A.T)).sum(axis=1) - (u * v).sum(axis=1))


# %%
A = gaussian_matrix(200, 8)

delta = max(
    np.abs(np.linalg.eigvalsh(A[:, S].T @ A[:, S]) - 1).max() for S in combinations(range(8), 4)
)
assert np.isclose(delta, recovery.isometry_constant(A, 4)[0])

u, v = (sparse_vectors(300, 8, 2) for _ in range(2))
products = pd.DataFrame({"⟨x, x′⟩": (u * v).sum(1), "⟨Ax, Ax′⟩": (u @ A.T * (v @ A.T)).sum(1)})
report.figure(
    plots.scatter(products, *products, diagonal=True),
    "Pairs of 2-sparse vectors. None is further from the line than δ, which is {delta:.2f}.",
    delta=delta,
)

# %% [markdown]
# ## How tight is the bound?
#
# We repeat that for random matrices with more and more rows, which are the measurements. At this
# tiny size, the bound says something only once there are more measurements than unknowns. Large
# problems with very sparse vectors need far fewer.

# %% tags=["evidence"]
rows = {}
for measurements in (unknowns // 2, unknowns, 4 * unknowns, 16 * unknowns, 64 * unknowns):
    matrix = gaussian_matrix(measurements, unknowns)
    delta, _ = recovery.isometry_constant(matrix, 2 * sparsity)
    x, other = (sparse_vectors(20_000, unknowns, sparsity) for _ in range(2))
    errors = product_errors(matrix, x, other)
    rows[measurements] = {"δ": delta, "largest error": errors.max(), "mean error": errors.mean()}
exact = pd.DataFrame(rows).T.rename_axis("rows of A")
assert (exact["largest error"] <= exact["δ"]).all()

caption = "Matrices with {n} columns, and 20,000 pairs each. A δ above 1 says nothing useful."
chart = plots.lines(exact, "error of the inner product", logx=True, logy=True)
report.figure(chart, caption, n=unknowns)
report.table("bound", exact, caption, folded=True, n=unknowns)
report.claim(
    "For sparse unit vectors, the inner product's error is at most δ.",
    source="TRUST §3.3, App. A",
    ours=f"Proved above. In 100,000 pairs the error reached "
    f"{(exact['largest error'] / exact['δ']).max():.0%} of δ.",
    holds=(exact["largest error"] <= exact["δ"]).all(),
    evidence="arithmetic",
)

# %% [markdown]
# Typical errors are far smaller than the worst. The paper shows that for random matrices, and for
# *orthonormal* ones, which only rotate a vector.

# %% tags=["evidence"]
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

# %% tags=["evidence"]
report.figure(
    plots.lines(typical, "mean error", logx=True),
    "**Our TRUST Fig. 12.** The error depends on the number of rows, and hardly on the sparsity k.",
)
report.claim(
    "Orthonormal columns keep inner products exactly, and wide Gaussian matrices nearly (within "
    "0.15).",
    source="TRUST Fig. 12",
    ours=f"The mean error is {typical.orthonormal.max():.0e} for the first, and at most "
    f"{typical.max(axis=None):.2f} for the second. All have {length} columns.",
    holds=typical.orthonormal.max() < 1e-10 and typical.max(axis=None) < 0.15,
    evidence="experiment",
    budget=f"{trials} trials, 256 unknowns",
)

# %% [markdown]
# ## What does the theorem not say?
#
# **Real attention is not a plain inner product.** A transformer compares tokens through a learned
# matrix $W$, as $x^\top W x'$. An orthonormal $A$ keeps $x^\top x'$ exactly, yet it turns $W$ into
# $A^\top W A$, which is a different matrix. A network could learn to undo that, but then it is the
# learning that helps, and not the theorem. We try it on the patches of a photograph, with a fixed
# $W$ in place of a learned one, which compares their brightness and slopes.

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
    f"{kind} on {name}": softmax(4 * seen @ weights @ seen.T, axis=1)  # each row sums to 1
    for kind, weights in (("plain", np.eye(256)), ("with W", features.T @ features))
    for name, seen in (("x", tokens), ("y", scrambled))
}
plain, learned = (  # the share of the attention that moves
    np.abs(maps[f"{k} on x"] - maps[f"{k} on y"]).sum(1).mean() / 2 for k in ("plain", "with W")
)
assert plain < 1e-4
report.say("Scrambling moves none of the plain attention, and {share:.0%} with W.", share=learned)

# %% [markdown]
# **The instrument may have no small $\delta$.** If two columns of $A$, scaled to length 1, have the
# inner product $c$, then $\delta \ge |c|$. A column is the pattern that one pixel makes on the
# sensor. In the paper's [endoscope](trust-optics.ipynb), a camera in a thin fibre, neighbouring
# pixels make nearly the same one. The theorem also needs $A$ to act on each token alone, while an
# endoscope or an MRI scanner mixes all tokens together.

# %% tags=["evidence"]
columns = recovery.build_fibre(64).matrix.numpy()
columns /= np.linalg.norm(columns, axis=0)
alike = np.median((columns[:, 1:] * columns[:, :-1]).sum(axis=0))
report.claim(
    "The endoscope's operator has a small δ (below 0.5), so that the bound says something there.",
    source="TRUST §3.3, Fig. 3",
    ours=f"Neighbouring columns have an inner product of {alike:.2f}, so δ is at least that.",
    holds=False if alike >= 0.5 else None,
    data="our simulated endoscope",
)

# %% [markdown] tags=["opening"]
# ## What we found

# %% tags=["opening"]
report.figure(
    plots.images(maps, cmap="viridis"),
    "Attention between the patches of a picture x, and of its scrambled version y. Row i shows "
    "where patch i looks. The plain maps are the same, but with a matrix W between the patches, "
    "the map on y goes flat.",
    taken_from=photos,
)
report.sum_up(
    "The theorem is true, and the simplest kind of attention does survive a good scrambling.",
    "But a real transformer compares through a learned matrix, and with our stand-in for one, the "
    "same scrambling sends {learned:.0%} of the attention to other patches.",
    "On our simulated endoscope the theorem allows an error of at least {alike:.2f} in a "
    "comparison that is itself at most 1, so it does not explain why TRUST works there.",
    learned=learned,
    alike=alike,
)

# %% [markdown]
# **Read on.** [The next chapter](trust-model.ipynb) builds the attention itself. The constant is
# from [Candès and Tao](../references.md#Candes-2005).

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
# columns. For unit columns it equals $\delta$ with $k = 1$. Write it, for any columns.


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
# **3. Explore.** Turn two unit columns toward each other. How does $\delta$ depend on their
# angle?

# %% tags=["answer"]
with report.answer():
    angles = pd.Index(range(0, 91, 15), name="angle, degrees")
    columns = [np.array([[1, np.cos(t)], [0, np.sin(t)]]) for t in np.radians(angles)]
    deltas = pd.DataFrame({"δ": [recovery.isometry_constant(c, 2)[0] for c in columns]}, angles)
    report.figure(plots.lines(deltas, "δ"), "It is the cosine, which AᵀA − I has off its diagonal.")
