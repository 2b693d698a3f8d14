"""Default values that settings classes import, without the kernels that use them."""

DEFAULT_LEVELS = 4  # lookahead levels (N) of a route
