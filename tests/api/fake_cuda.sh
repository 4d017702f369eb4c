#!/bin/sh
# Runs the tests of the public API on the CUDA plugin, over the fake driver.
GPUMEM_TEST_BACKEND=cuda GPUMEM_TEST_GPU=0 exec "$BUILD_DIR/tests/api/test-api"
