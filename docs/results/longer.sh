#!/usr/bin/env bash
# Part 2 of the study of docs/results.md: bash docs/results/longer.sh [GAME ...]
# A game whose files are in longer/ is skipped. Any other resumes from runs/longer.
set -euo pipefail
kept=$(dirname "$0")/longer

mkdir -p "$kept"
for game in ${*:-maze coinrun}; do
    [ -e "$kept/$game-table.csv" ] && continue
    out=runs/longer/$game
    python -m iape.experiments.study --env "$game" --methods base l2 l2-cutout iape ensemble --seeds 5 \
        --train-levels 200 --validation-levels 500 --steps 30M --out "$out"
    for run in "$out/$game"-*-seed*; do
        [ -e "$run/probe.csv" ] || python -m iape.experiments.evaluate "$run" --probe
    done
    python -m iape.experiments.report "$out" --reference iape
    # The report has the probe's means. A comparison at the same seeds needs each run's.
    (cd "$out" && awk 'NR == 1 { print "run," $0 } FNR > 1 { split(FILENAME, path, "/"); print path[1] "," $0 }' \
        */probe.csv) > "$kept/$game-probe.csv"
    for name in runs curves heads table; do
        cp "$out/report/$name.csv" "$kept/$game-$name.csv"
    done
done
