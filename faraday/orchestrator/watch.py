"""After each step: is the run still worth its money?"""

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.orchestrator.alarm import Alarm, collapse_alarm
from faraday.orchestrator.progress import Progress
from faraday.records.run_folder import Metrics, RunFolder

_STUCK_STEPS = 3
_REMINDER_STEPS = 10


def watch(settings: Settings, history: list[Metrics], resumed_at: int, progress: Progress) -> None:
    recent = history[resumed_at:][-_STUCK_STEPS:]
    if len(recent) == _STUCK_STEPS and all(step["optim/skipped"] for step in recent):
        cause = "the gradient was not finite" if recent[-1]["tokens/policy"] else "no group had three rewards"
        if recent[-1].get("time/train") == 0:
            cause = "the loop made no optimiser step"
        raise FaradayError(f"The last {_STUCK_STEPS} steps changed nothing: {cause}.")
    if warning := collapse_warning(settings, history):
        if settings.alarm.stop:
            raise FaradayError(f"{warning}\nTo go on regardless, add alarm.stop=false.")
        if not collapse_warning(settings, history[:-1]) or len(history) % _REMINDER_STEPS == 0:
            progress.say(f"  ALARM: {warning}")


def collapse_warning(settings: Settings, history: list[Metrics]) -> str | None:
    alarm = collapse_alarm(history, settings.alarm, settings.train.staleness)
    return f"The policy may be collapsing: {alarm.signs}. {_way_back(settings, alarm)}" if alarm else None


def _way_back(settings: Settings, alarm: Alarm) -> str:
    run = RunFolder(settings.run.folder)
    if not (kept := [step for step in run.checkpoint_steps() if step <= alarm.healthy_step]):
        return "No checkpoint of this run is from before that began."
    return (
        f"The last healthy checkpoint is {run.checkpoint(kept[-1])}, which a new run can take as init_from."
    )
