"""A trained agent: load it, evaluate it again, record it and film it."""
