# Tests of what is installed. run.sh is not part of make check, since it runs make itself.
TESTS += tests/install/dist_test.sh tests/install/manual_test.py
EXTRA_DIST += \
	tests/install/dist_test.sh \
	tests/install/manual_test.py \
	tests/install/outside/CMakeLists.txt \
	tests/install/outside/which.c \
	tests/install/run.sh \
	tests/install/user.sh
