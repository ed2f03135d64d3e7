"""What the games share: the generator, bodies, moving, drawing and what the agent sees."""
