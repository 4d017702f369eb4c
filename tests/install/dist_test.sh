#!/bin/sh
# make dist needs no GLSL compiler: make can find or build each of the tarball's files without one.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset MAKEFLAGS MFLAGS MAKELEVEL
if [ -e "$SOURCE_DIR/config.status" ]; then
    echo "SKIP: a tree that is built in place cannot be configured a second time"
    exit 77
fi
"$SOURCE_DIR/configure" --quiet --disable-dependency-tracking NVCC=no GLSLANG=no
make --silent distdir
test -f gpumem-*/examples/vulkan/affine.comp
