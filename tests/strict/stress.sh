#!/bin/sh
# Runs the threaded test on the strict plugin.
GPUMEM_TEST_BACKEND=strict exec "$BUILD_DIR/tests/pool/stress"
