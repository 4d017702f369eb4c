#!/bin/sh
# Checks which libamdhip64 the plugin opens, and that it loads against the installed one.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fakes=$BUILD_DIR/tests/hip/.libs
unset ROCM_PATH

fail() {
    cat "$work/out"
    echo "FAIL: $1"
    exit 1
}

# Takes settings of the environment. Only the HIP plugin's own failure is of interest.
info() {
    env "$@" "$BUILD_DIR/gpumem" info --backend hip >"$work/out" 2>&1 || true
}

shows() {
    grep -q -- "$1" "$work/out" || fail "$2: no '$1'"
}

info LD_LIBRARY_PATH="$fakes${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
shows 'Selected: hip:0' "on the library path"
shows 'Fake AMD GPU 1' "on the library path"

mkdir "$work/lib"
for release in 5 6 7; do
    ln -s "$fakes/libamdhip64.so.7" "$work/lib/libamdhip64.so.$release"
    info ROCM_PATH="$work"
    shows 'Fake AMD GPU 1' "release $release under ROCM_PATH"
    rm "$work/lib/libamdhip64.so.$release"
done

ln -s "$BUILD_DIR/runtime/.libs/libgpumem.so" "$work/lib/libamdhip64.so.7"
info ROCM_PATH="$work"
shows 'has no hipInit; ROCm 5.2 or later' "a library that is something else"

# From here on the library is the real one, with any GPU hidden from it. Sanitizers cannot judge it.
export HIP_VISIBLE_DEVICES=-1 ROCR_VISIBLE_DEVICES=-1 ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0"
info
if grep -q 'cannot find libamdhip64' "$work/out"; then
    [ "${CI:-}" != true ] || fail "CI needs ROCm's libamdhip64"
    echo "SKIP: the real library, since no libamdhip64 of ROCm is installed"
    exit 77
fi
shows 'finds no AMD GPU' "the installed library"

"$BUILD_DIR/gpumem" info >"$work/out" 2>&1 || fail "auto did not move on"
! grep -q 'Selected: hip' "$work/out" || fail "auto took hip without a GPU"
