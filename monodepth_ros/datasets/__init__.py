"""Datasets: directories, split files, videos and bags as sequences of frames."""
