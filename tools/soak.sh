#!/usr/bin/env bash
# Usage: tools/soak.sh [FIRST_SEED]
#
# Runs the tests on random graphs with far more seeds than CI does, with guard pages beside every
# buffer. The runs on wgpu need a Vulkan driver, such as the one that .ci/run installs.
set -euo pipefail
cd "$(dirname "$0")/.."
first=${1:-100000}

soak() {
    local device=$1 count=$2 target=$3 test=$4
    echo "==> [${SECONDS}s] $count seeds of $test on $device"
    JOUNCE_DEVICE=$device JOUNCE_SEEDS=$first..$((first + count)) GALLIVM_PERF=nopt \
        cargo test --quiet --features jounce-kernels/guard-pages "$target" -- --exact "$test"
}

# The counts are for the CPU, the PTX interpreter and wgpu.
compiled() {
    local test=$1_agree_with_the_interpreter
    soak cpu "$2" --test=programs "$test"
    soak ptx "$3" --test=programs "$test"
    soak wgpu "$4" --test=programs "$test"
}

compiled random_graphs 45000 4000 1000
compiled random_derivatives_and_maps 10000 1000 200
compiled sparse::random_sparse_graphs 15000 500 100
compiled control::random_nests 25000 1000 100
compiled rearranged::rearranged_graphs 1000 50 20
compiled wide_random_graphs 1000 50 20
compiled large_random_graphs 300 20 10

# The transforms themselves, against finite differences, plain loops and dense arrays.
soak cpu 3000 --lib diff::tests::rules::random_graphs
soak cpu 1000 --lib diff::tests::loops::random_bodies
soak cpu 3000 --lib batch::tests::random_graphs_agree_with_a_loop
soak cpu 3000 --lib sparse::lower::tests::meaning::random_compositions
soak cpu 1000 --test=suite transforms::compositions::random_compositions_agree_with_plain_loops
