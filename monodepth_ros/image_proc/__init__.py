"""Image reading, decoding, resizing and quality checks, which need no camera model."""
