# Tests of the backends.
