#!/usr/bin/env bash
# Tests and times jounce on a GPU machine that has no Rust.
#
#   tools/gpu.sh build           builds the programs into target/gpu, with a copy of this script
#   target/gpu/gpu.sh run [STEP...]   runs them, wherever that folder has been copied to
#   tools/gpu.sh on HOST [STEP...]    does both, through ssh
#
# The steps are cuda, wgpu, sanitizer, bandwidth and peers. That machine needs NVIDIA's driver,
# Vulkan's loader for wgpu, compute-sanitizer, and a python3 with JAX and PyTorch for the peers.
set -euo pipefail

build() {
    cd "$(dirname "$0")/.."
    local kit=target/gpu name
    rm -rf "$kit" && mkdir -p "$kit"
    cargo build --profile "${PROFILE:-release}" --message-format json-render-diagnostics \
        --test suite --test programs --bench workloads --bench bandwidth |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r program; do
            name=$(basename "$program")
            strip -o "$kit/${name%-*}" "$program"
            gzip -1 "$kit/${name%-*}"
        done
    cp tools/gpu.sh benches/peers/{compare,copy_rate,further,peers,workloads}.py "$kit"
}

suites() {
    local status=0
    "$@" ./programs -q || status=1
    # Those tests need files of the checkout.
    "$@" ./suite -q --skip every_op_has_a_row --skip command:: --skip files:: --skip import:: ||
        status=1
    return $status
}

step() {
    case $1 in
    cuda | wgpu) JOUNCE_DEVICE=$1 suites ;;
    sanitizer)
        for tool in memcheck racecheck; do
            JOUNCE_DEVICE=cuda JOUNCE_SEEDS=0..100 compute-sanitizer --tool $tool \
                --error-exitcode 1 ./programs -q || return
        done
        ;;
    bandwidth) JOUNCE_DEVICE=cuda ./bandwidth && python3 copy_rate.py ;;
    peers) JOUNCE_DEVICE=cuda python3 compare.py --bench ./workloads ;;
    *) echo "there is no step $1" >&2 && return 2 ;;
    esac
}

run() {
    cd "$(dirname "$0")"
    find . -name '*.gz' -exec gunzip -f {} +
    [ $# -gt 0 ] || set -- cuda wgpu sanitizer bandwidth peers
    local status=0
    for name; do
        echo "==> $name"
        step "$name" || status=1
    done
    return $status
}

case ${1:-} in
build) build ;;
run) run "${@:2}" ;;
on)
    build
    tar -C target -c gpu | ssh "$2" "cd \$(mktemp -d) && tar -x && gpu/gpu.sh run ${*:3}"
    ;;
*) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
