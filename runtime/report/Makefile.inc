# Reports.
runtime_sources += \
	runtime/report/explain.c \
	runtime/report/explain.h \
	runtime/report/quote.c \
	runtime/report/quote.h \
	runtime/report/report.c \
	runtime/report/report.h \
	runtime/report/summary.c \
	runtime/report/summary.h
