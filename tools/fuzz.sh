#!/usr/bin/env bash
# Usage: tools/fuzz.sh [SECONDS [TARGET...]]
#
# Fuzzes each parser for so long, ten minutes by default. A failing input is saved in fuzz/artifacts.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
cp Cargo.lock fuzz/

targets=("${@:2}")
[[ ${#targets[@]} -gt 0 ]] || mapfile -t targets < <(cargo fuzz list)
for target in "${targets[@]}"; do
    # Sanitizers need a nightly compiler, and the parsers have no `unsafe`.
    JOUNCE_THREADS=1 cargo fuzz run --sanitizer none -O --debug-assertions --codegen-units 16 \
        "$target" -- -max_total_time="${1:-600}" -timeout=40 -rss_limit_mb=6000
done
