"""From Python: a control, validation levels, a callback, a warm start and other evaluations.

python examples/workflow.py [STEPS]
"""

import sys

import iape

steps = sys.argv[1] if len(sys.argv) > 1 else "1M"
common = {"env": "maze", "method": "base", "steps": steps, "memory": "none", "test_levels": 100}


def show(row: dict) -> None:  # Or wandb.log, or Optuna's trial.report.
    if "validation_return" in row:
        print(f"step {row['step']}: validation {row['validation_return']:.2f}")


first = iape.make_settings(**common, train_levels=50, validation_levels=100)
iape.train(first, "runs/workflow/first", callback=show, progress=False)

second = iape.make_settings(**common, train_start=50, loss="ppo", init_from="runs/workflow/first")
iape.train(second, "runs/workflow/second", progress=False)

chosen = iape.evaluate("runs/workflow/second", mode="hard", levels=[3, 7, 11], greedy=True)
print("three hard levels:", chosen["chosen"]["mean_return"])
