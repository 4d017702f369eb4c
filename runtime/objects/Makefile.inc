# Runtimes, devices, streams and buffers.
runtime_sources += runtime/objects/lifecycle.h
runtime_sources += \
	runtime/objects/open_devices.c \
	runtime/objects/open_devices.h \
	runtime/objects/runtime.c \
	runtime/objects/runtime.h \
	runtime/objects/select.c
