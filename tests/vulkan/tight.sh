#!/bin/sh
# Runs the tests on lavapipe disguised as a nearly full card with the lowest limits.
"$SOURCE_DIR/tests/vulkan/run.sh" tight && exec "$SOURCE_DIR/tests/vulkan/run.sh" tight-sparse vulkan
