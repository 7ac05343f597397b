"""The training loop."""

import asyncio

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.session.plugins import load_loop
from faraday.session.session import Session
from faraday.store.run_folder import RunFolder


async def train(session: Session) -> None:
    async for batch in session.batches():  # judged groups, sampled from weights at most train.staleness old
        sequences = await batch.sequences()  # reward → advantage → turn credit, for each token
        await session.trainer.step(sequences)
        await session.commit(batch)  # checkpoint and metrics, then new weights for the sampler


def launch_training(settings: Settings) -> RunFolder:
    loop = load_loop(settings.train.loop) if settings.train.loop else train

    async def run() -> None:
        async with Session(settings) as session:
            await loop(session)
        if (done := len(session.history)) < settings.train.steps:
            raise FaradayError(
                f"{settings.train.loop} returned after step {done} of {settings.train.steps}. The same "
                f"command resumes. To end the run here, with its held-out score, add train.steps={done}."
            )

    asyncio.run(run())
    return RunFolder(settings.run.folder)
