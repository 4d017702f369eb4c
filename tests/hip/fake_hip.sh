#!/bin/sh
# Runs the tests of the public API, the random test and the threaded test on the HIP plugin, over
# the fake runtime. Each of them takes the paged heap as well as the chunked one.
set -e
export GPUMEM_TEST_BACKEND=hip GPUMEM_TEST_GPU=0
"$BUILD_DIR/tests/api/test-api"
"$BUILD_DIR/tests/pool/test-random"
"$BUILD_DIR/tests/pool/stress"
