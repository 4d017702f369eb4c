#!/bin/sh
# Runs the tests on lavapipe disguised as a chip whose memory is not coherent.
exec "$SOURCE_DIR/tests/vulkan/run.sh" noncoherent
