# What every layer uses.
runtime_sources += \
	runtime/base/arithmetic.h \
	runtime/base/bytes_text.c \
	runtime/base/bytes_text.h \
	runtime/base/cgroup.c \
	runtime/base/cgroup.h \
	runtime/base/crew.c \
	runtime/base/crew.h \
	runtime/base/error.c \
	runtime/base/error.h \
	runtime/base/log.c \
	runtime/base/log.h \
	runtime/base/names.c \
	runtime/base/sized.c \
	runtime/base/sized.h \
	runtime/base/spin.c \
	runtime/base/spin.h \
	runtime/base/text.h \
	runtime/base/thread.c \
	runtime/base/thread.h
