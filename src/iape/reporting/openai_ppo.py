"""OpenAI's PPO from pixels, in easy mode. From the logs in openai/train-procgen (MIT)."""

STEPS = (5_000_000, 10_000_000, 25_000_000)
# The mean of three seeds over the last 4% before those steps. First on unseen levels after
# training on 200, and then with unbounded levels.
RETURNS = {
    "bigfish": ((2.72, 3.32, 4.78), (8.91, 12.39, 20.53)),
    "bossfight": ((4.09, 5.99, 7.63), (7.51, 7.81, 8.81)),
    "caveflyer": ((4.21, 4.71, 5.27), (5.45, 6.16, 7.30)),
    "chaser": ((1.87, 2.74, 5.87), (2.20, 3.17, 6.93)),
    "climber": ((4.67, 4.85, 5.86), (6.05, 7.13, 10.31)),
    "coinrun": ((8.08, 8.40, 8.67), (6.93, 8.40, 9.07)),
    "dodgeball": ((1.03, 1.25, 1.91), (1.31, 2.41, 6.28)),
    "fruitbot": ((21.99, 24.06, 26.53), (25.91, 27.57, 28.60)),
    "heist": ((2.41, 2.37, 2.75), (3.44, 4.39, 7.04)),
    "jumper": ((5.65, 5.79, 5.74), (6.71, 7.18, 7.86)),
    "leaper": ((3.31, 4.32, 5.82), (5.11, 6.30, 7.33)),
    "maze": ((5.07, 5.21, 5.53), (5.97, 8.10, 9.85)),
    "miner": ((4.64, 7.12, 9.39), (5.62, 8.47, 11.05)),
    "ninja": ((4.84, 5.16, 5.79), (5.59, 5.73, 8.02)),
    "plunder": ((4.56, 4.75, 4.63), (5.39, 8.45, 14.63)),
    "starpilot": ((16.54, 18.87, 23.79), (26.29, 30.41, 33.12)),
}


def steps_beside(steps: int) -> int:
    """The fewest at which it had at least as many as we did, if there are such."""
    return next((known for known in STEPS if known >= steps), STEPS[-1])


def mean_return(game: str, steps: int, unbounded: bool = False) -> float:
    return RETURNS[game][unbounded][STEPS.index(steps)]
