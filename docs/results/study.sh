#!/usr/bin/env bash
# The study of docs/results.md: bash docs/results/study.sh [GAME ...]
# A game whose files are in games/ is skipped. Any other resumes from runs/games.
set -euo pipefail
kept=$(dirname "$0")/games
games=${*:-maze coinrun heist miner bigfish starpilot plunder bossfight fruitbot leaper dodgeball
    chaser climber ninja caveflyer jumper}

mkdir -p "$kept"
for game in $games; do
    [ -e "$kept/$game-table.csv" ] && continue
    python -m iape.experiments.study --env "$game" --methods base l2 iape curious infinite --seeds 3 \
        --train-levels 200 --validation-levels 500 --steps 8M --out "runs/games/$game"
    for name in runs curves table; do
        cp "runs/games/$game/report/$name.csv" "$kept/$game-$name.csv"
    done
done
