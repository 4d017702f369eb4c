# Tests of the configuration.
