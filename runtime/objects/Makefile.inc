# Runtimes, devices, streams and buffers.
runtime_sources += \
	runtime/objects/accounting.c \
	runtime/objects/address.c \
	runtime/objects/address.h \
	runtime/objects/allocate.c \
	runtime/objects/allocate.h \
	runtime/objects/arena.c \
	runtime/objects/arena.h \
	runtime/objects/bare.c \
	runtime/objects/bare_streams.c \
	runtime/objects/bare_streams.h \
	runtime/objects/buffer.c \
	runtime/objects/buffer.h \
	runtime/objects/counted.h \
	runtime/objects/device.c \
	runtime/objects/device.h \
	runtime/objects/failures.c \
	runtime/objects/failures.h \
	runtime/objects/graphs.c \
	runtime/objects/graphs.h \
	runtime/objects/lifecycle.h \
	runtime/objects/mapping.c \
	runtime/objects/mapping.h \
	runtime/objects/open_devices.c \
	runtime/objects/open_devices.h \
	runtime/objects/process.c \
	runtime/objects/process.h \
	runtime/objects/runtime.c \
	runtime/objects/runtime.h \
	runtime/objects/select.c \
	runtime/objects/stream.c \
	runtime/objects/stream.h \
	runtime/objects/tensors.c
