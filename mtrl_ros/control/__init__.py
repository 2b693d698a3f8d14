"""Path following, the collision monitor and the safety supervisor."""
