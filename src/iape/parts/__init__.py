"""Finding a part, such as a loss, by its name, with its options and fingerprint."""
