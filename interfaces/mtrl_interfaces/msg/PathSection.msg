# A part of a coverage path. It begins with the pose at which the one before it ends.

nav_msgs/Path path
bool tool_on
