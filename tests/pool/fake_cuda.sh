#!/bin/sh
# Runs the random and the threaded test on the CUDA plugin, over the fake driver.
export GPUMEM_TEST_BACKEND=cuda GPUMEM_TEST_GPU=0
"$BUILD_DIR/tests/pool/test-random" && "$BUILD_DIR/tests/pool/stress"
