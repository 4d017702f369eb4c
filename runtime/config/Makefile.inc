# gpumem.ini.
runtime_sources += runtime/config/settings.h
