"""Starting the nodes, under `ros2 launch` or `mtrl launch`."""
