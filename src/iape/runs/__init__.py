"""One run: build it, train it, evaluate it, film it."""
