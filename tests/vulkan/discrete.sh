#!/bin/sh
# Runs the tests on lavapipe disguised as a discrete card with sparse buffers.
exec "$SOURCE_DIR/tests/vulkan/run.sh" discrete
