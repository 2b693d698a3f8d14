"""Areas of one layout lend each other what the robot has felt in them."""
