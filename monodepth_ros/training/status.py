"""Status lines for the stages that have no progress bar."""

import sys

from tqdm import tqdm


def print_status(message: str) -> None:
    """Write to stderr, above any progress bar, so that a redirected stdout does not delay it."""
    tqdm.write(message, sys.stderr)
