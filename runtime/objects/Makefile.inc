# Runtimes, devices, streams and buffers.
runtime_sources += runtime/objects/lifecycle.h
