"""Builders of the scenes, files and notebooks that tests use."""
