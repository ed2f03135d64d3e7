"""Finding an environment, encoder, loss or sampler by its name, with its options and identity."""
