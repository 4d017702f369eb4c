# Finding, loading and opening plugins.
runtime_sources += runtime/loader/driver.h
