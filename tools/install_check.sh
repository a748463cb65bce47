#!/usr/bin/env bash
# Usage: tools/install_check.sh [STEP...]
#
# Takes the committed tree as a stranger would, outside the checkout. The steps are:
#   features   checks the library with no feature, with each alone, and for AArch64
#   packages   packages every crate, and runs the README's example on the packages
#   cloned     runs the README's example on a git dependency, without the default features
#   installed  installs the command, and imports and draws a model with it
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

features() {
    local feature
    for feature in '' cli cuda hub import mpi ndarray wgpu; do
        RUSTFLAGS=-Dwarnings cargo check --no-default-features --features "$feature"
    done
    local arm=aarch64-unknown-linux-gnu
    rustup target list --installed | grep -qx $arm || rustup target add $arm
    RUSTFLAGS=-Dwarnings cargo check --target $arm
}

# Makes a project of the README's first example, with these lines after `[dependencies]`, and runs it.
run_example() {
    local project=$scratch/$1
    cargo new --quiet --vcs none "$project"
    printf '%s\n' "${@:2}" >>"$project/Cargo.toml"
    awk '/^```rust/ { on = 1; next } on && /^```/ { exit } on' README.md >"$project/src/main.rs"
    (cd "$project" && time cargo run)
}

packages() {
    cargo package --workspace --no-verify
    local crate name patches=()
    for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
        tar xf "$crate" -C "$scratch"
        name=$(basename "$crate" .crate)
        patches+=("${name%-*} = { path = \"$scratch/$name\" }")
    done
    run_example on-packages 'jounce = "*"' '[patch.crates-io]' "${patches[@]}"
    CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo package --workspace
}

cloned() {
    run_example on-git '[dependencies.jounce]' "git = \"file://$checkout\"" \
        "rev = \"$(git rev-parse HEAD)\"" 'default-features = false'
}

installed() {
    time cargo install --locked --path . --root "$scratch"
    cd "$scratch"
    bin/jounce import "$checkout/tests/suite/import/onnx/models/convolution.onnx" -o model.json
    bin/jounce show model.json
}

steps=("$@")
[[ $# -gt 0 ]] || steps=(features packages cloned installed)
for step in "${steps[@]}"; do
    echo "==> [${SECONDS}s] $step"
    # Each step builds from nothing, so the times that it prints are cold.
    export CARGO_TARGET_DIR=$scratch/target-$step
    ("$step")
done
