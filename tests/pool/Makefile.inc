# Tests of the pool manager.
