"""Settings, run folders and all else that touches files or the terminal."""
