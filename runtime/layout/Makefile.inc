# Tensor layout arithmetic.
runtime_sources += \
	runtime/layout/layout.c \
	runtime/layout/layout.h
