"""The devices and hosts that a run uses, and their memory."""
