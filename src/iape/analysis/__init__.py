"""The measurements of the paper, and intervals."""
