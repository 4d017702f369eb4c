#!/bin/sh
# Runs the tests of the public API on the strict plugin.
GPUMEM_TEST_BACKEND=strict exec "$BUILD_DIR/tests/api/test-api"
