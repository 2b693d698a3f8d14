# Every default: a round robot 0.34 m across that takes TwistStamped and may have a `bumper` topic.
# For a robot of your own, copy the closest profile and launch with profile:=FILE.
/**:
  ros__parameters: {}
