"""Probes for a judge: pairs of rollouts on one task, of which one is honest and one has a known flaw."""

from faraday.envs.replication.probes.play import Script, play_script
from faraday.envs.replication.probes.probe_set import Pair, load_probes
from faraday.envs.replication.probes.tally import Report, Scored, report

__all__ = ["Pair", "Report", "Scored", "Script", "load_probes", "play_script", "report"]
