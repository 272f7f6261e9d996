"""The networks. Each maps measurements (N, C, h, w) to images (N, C, H, W)."""
