# Transfers.
runtime_sources += \
	runtime/transfer/transfer.c
