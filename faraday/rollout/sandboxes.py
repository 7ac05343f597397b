"""The sandboxes that a run's settings ask for."""

from collections.abc import Sequence
from pathlib import Path

from faraday.config.hub_set import HubSet
from faraday.config.places import cache_folder
from faraday.config.settings import Settings
from faraday.gateway.sandboxes import Sandboxes
from faraday.sandbox import Gpu, make_runtime
from faraday.sandbox.scratch import scratch_disk


def node_sandboxes(settings: Settings, scratch: Path, seats: Sequence[Gpu] = ()) -> Sandboxes:
    # Hidden even if someone keeps them under /usr, which the runtime shows. The run's siblings are runs too.
    disk = scratch_disk(settings.run.scratch)
    hidden = [settings.run.folder, Path("runs").absolute(), cache_folder(), disk, scratch]
    if settings.tasks.path and not HubSet.named(settings.tasks.path):  # that one lies in the cache
        hidden.append(settings.tasks.folder)
    wanted = settings.sandbox
    runtime = make_runtime(wanted.name, image=wanted.image, hidden=hidden, cache=cache_folder())
    return Sandboxes(wanted, runtime, scratch, settings.run.folder, seats, 60 * settings.api.patience_minutes)
