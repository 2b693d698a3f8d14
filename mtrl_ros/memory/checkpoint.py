"""Saves an unfinished job to disk, so that it can resume after a crash or a reboot."""

from pathlib import Path

from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area, AreaTask, Rules
from mtrl_ros.common.records.job import Job
from mtrl_ros.memory.archive import read_record, write_record
from mtrl_ros.memory.records import SessionRecord


def save_checkpoint(path: Path, job: Job, record: SessionRecord) -> None:
    """Write the remaining `job` and its `record` so far to `path`, atomically."""
    areas, tasks = [area.to_json() for area in job.areas], [vars(task) for task in job.tasks]
    json_fields = {"areas": areas, "tasks": tasks, "rules": vars(job.rules)}
    write_record(path, record, **vars(job) | json_fields)


def load_checkpoint(path: Path) -> tuple[Job, SessionRecord] | None:
    """Return the job and record at `path`, or None if there is no such file.

    A corrupt file raises MtrlError and is left unchanged.
    """
    if not path.exists():
        return None
    record, job = read_record(path)
    job.update({key: job[key] and Pose(*job[key]) for key in ("dock", "goal")})
    job["areas"] = tuple(map(Area.from_json, job.get("areas", ())))
    job["tasks"] = tuple(AreaTask(**task) for task in job.get("tasks", ()))
    job["rules"] = Rules.from_json(job["rules"]) if "rules" in job else Rules()
    job["named"] = tuple(job.get("named", ()))
    return Job(**job), record


def clear_checkpoint(path: Path) -> None:
    """Delete the checkpoint at `path`, if there is one."""
    with add_error_context(path):
        path.unlink(missing_ok=True)
