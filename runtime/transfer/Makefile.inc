# Transfers.
runtime_sources += \
	runtime/transfer/bounce.c \
	runtime/transfer/bounce.h \
	runtime/transfer/copy.c \
	runtime/transfer/create.c \
	runtime/transfer/host.c \
	runtime/transfer/host_side.c \
	runtime/transfer/host_side.h \
	runtime/transfer/pipeline.c \
	runtime/transfer/pipeline.h \
	runtime/transfer/region.c \
	runtime/transfer/region.h
