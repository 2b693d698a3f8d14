"""Converts sensor messages, from rclpy or a recording, into plain readings."""
