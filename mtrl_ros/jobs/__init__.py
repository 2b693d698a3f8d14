"""Runs jobs. `JobQueue` schedules goals on a `Session`, which routes events to these components.

- `JobStateMachine` holds the state, and `JobSequencer` chooses the next step.
- `JobLoader` builds a job, and `StageRunner` runs its stages.
- `DockingController` handles the dock, and `ChargeMonitor` the battery.
- `CheckpointWriter` saves a running job, and `ResultCommitter` a finished one.
"""
