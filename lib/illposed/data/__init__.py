"""The manifest, fetching, and one reader or writer per format."""
