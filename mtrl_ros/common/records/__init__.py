"""Plain data records that the components exchange."""
