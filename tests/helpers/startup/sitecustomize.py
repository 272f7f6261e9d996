"""Python runs this first in every kernel and command that a test starts."""

import gc

gc.set_threshold(100_000)  # or the collector keeps searching all that torch has imported
