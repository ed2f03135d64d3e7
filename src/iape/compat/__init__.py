"""Old formats, old hashes and old behaviour. Nothing here changes once it is released."""
