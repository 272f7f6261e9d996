"""Recovery of an image from measurements whose operator is unknown."""
