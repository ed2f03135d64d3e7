#!/usr/bin/env bash
# The study of docs/results.md: bash docs/results/study.sh PART [GAME ...]
# What already has its files in docs/results/PART is skipped. The rest resumes from runs/PART.
#
# The comparisons, fixed before the runs. Seeds count from 0, and none is left out.
#   tiles    Each method against base and l2, in the normalised mean on test levels, seed by seed.
#            iape against l2 on training levels. Each seed of infinite against blind play.
#   30m      iape against each other method, in the test return and the gap, seed by seed.
#            iape against base in the probe, and in the gap's two parts.
#   coinrun  From pixels: iape against base and l2, in the test return, the gap and its two parts.
#   pixels   base against OpenAI's PPO at 5M steps and blind play, in the normalised test mean.
set -euo pipefail
part=${1:?name a part: tiles, 30m, coinrun or pixels}
shift
kept=$(dirname "$0")/$part
all="heist maze coinrun miner bigfish starpilot plunder bossfight fruitbot leaper dodgeball chaser
    climber ninja caveflyer jumper"

# study NAME "EVALUATE'S FLAGS" STUDY'S FLAGS...
study() {
    local name=$1 measures=$2 out=runs/$part/$1
    shift 2
    [ -e "$kept/$name-runs.csv" ] && return
    python -m iape.experiments.study --validation-levels 500 --out "$out" "$@"
    mkdir -p "$kept"
    for measure in $measures; do
        for run in "$out"/*-seed*/; do
            [ -e "$run/$measure.csv" ] || python -m iape.experiments.evaluate "$run" "--$measure"
        done
        # The report has only the means. A comparison at the same seeds needs each run's figures.
        (cd "$out" && awk 'NR == 1 { print "run," $0 }
            FNR > 1 { split(FILENAME, path, "/"); print path[1] "," $0 }' *-seed*/"$measure.csv") \
            > "$kept/$name-$measure.csv"
    done
    [ -z "$measures" ] || python -m iape.experiments.report "$out"
    for table in heads table curves runs; do
        [ ! -e "$out/report/$table.csv" ] || cp "$out/report/$table.csv" "$kept/$name-$table.csv"
    done
}

case $part in
tiles)
    for game in ${*:-$all}; do
        study "$game" "" --env "$game" --methods base l2 iape curious infinite --seeds 3 \
            --train-levels 200 --steps 8M
    done ;;
30m)
    for game in ${*:-maze coinrun}; do
        study "$game" "probe looks" --env "$game" --seeds 5 --train-levels 200 --steps 30M \
            --methods base l2 l2-cutout iape ensemble iape:control-variate=false
    done ;;
coinrun)
    for method in iape base l2; do
        study "$method" looks --env coinrun --observation pixels --methods "$method" --seeds 3
    done ;;
pixels)
    for game in ${*:-$all}; do
        study "$game" "" --env "$game" --observation pixels --methods base --seeds 1 \
            --train-levels 200 --steps 5M
    done ;;
*)
    echo "no part '$part': choose tiles, 30m, coinrun or pixels" >&2
    exit 2 ;;
esac
