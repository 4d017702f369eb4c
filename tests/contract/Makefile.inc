# Random programs that are right only by the frameworks' own rules, and a control that must break.
if ENABLE_CUDA
check_PROGRAMS += tests/contract/contract tests/contract/control
TESTS += tests/contract/contract tests/contract/control
endif

contract_sources = \
	tests/contract/adapter.h tests/contract/driver.c tests/contract/driver.h \
	tests/contract/main.c tests/contract/program.c tests/contract/program.h \
	tests/contract/sharing.c tests/contract/sharing.h \
	tests/contract/stamps.c tests/contract/stamps.h \
	tests/contract/successor.c tests/contract/successor.h

tests_contract_contract_SOURCES = $(contract_sources) tests/contract/bare.c
tests_contract_contract_CPPFLAGS = $(TEST_CPPFLAGS)
tests_contract_contract_LDFLAGS = -no-install
tests_contract_contract_LDADD = $(LIBGPUMEM)

tests_contract_control_SOURCES = $(contract_sources) tests/contract/wrapped.c
tests_contract_control_CPPFLAGS = $(TEST_CPPFLAGS)
tests_contract_control_LDFLAGS = -no-install
tests_contract_control_LDADD = $(LIBGPUMEM)
