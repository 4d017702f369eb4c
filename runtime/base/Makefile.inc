# What every layer uses.
runtime_sources += \
	runtime/base/error.c \
	runtime/base/error.h \
	runtime/base/log.c \
	runtime/base/log.h \
	runtime/base/names.c \
	runtime/base/sized.c \
	runtime/base/sized.h
