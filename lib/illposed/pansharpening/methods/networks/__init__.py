"""The eight pansharpening networks, each trained on the scene that it is asked to fuse.

All take the options described in `run.network_method`.
"""
