# Tests of plugin loading and device selection.
