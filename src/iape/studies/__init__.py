"""Many runs: the cells of a study, and running them."""
