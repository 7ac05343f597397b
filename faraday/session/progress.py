"""What the user sees: a line for each event, and on a terminal a live bar beneath them."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from faraday.store.run_folder import Metrics


class Progress:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )

    def say(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def phase(self, title: str, total: int | None = None) -> Iterator[None]:
        self.say(title)
        task = self._bar.add_task("", total=total)
        try:
            with self._bar:
                yield
        finally:
            self._bar.remove_task(task)

    def advance(self, amount: int = 1) -> None:
        for task in self._bar.task_ids:
            self._bar.advance(task, amount)

    def step(self, metrics: Metrics, steps: int) -> None:
        """A step counts as much on the bar as its rollouts do."""
        self.advance(int(metrics["rollouts/judged"] + metrics["rollouts/failed"]))
        parts = [
            f"  step {metrics['step']:>{len(str(steps))}}/{steps}",
            f"reward {metrics['reward/mean']:.2f}",
            f"carry-forward {metrics['reward/carry_forward']:.2f}",
        ]
        if metrics["optim/skipped"]:
            parts.append("NO UPDATE")
        else:
            parts += [f"entropy {metrics['policy/entropy']:.3f}", f"kl {metrics['policy/kl']:.3f}"]
        parts += [f"staleness {metrics['staleness/max']}", f"{metrics['time/step']:.0f} s"]
        if metrics["cost/input_tokens"]:
            parts.append(f"${metrics['cost/usd']:,.2f}" if "cost/usd" in metrics else "cost unknown")
        self.say("  ".join(parts))
