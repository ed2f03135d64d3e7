"""A trained agent, which loads without the trainer."""
