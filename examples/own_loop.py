"""The loop of `faraday train`, spelled out so that you can change any line. Run it in either way:

    python examples/own_loop.py recipe=stage_iv profile=laptop run.dir=runs/own-loop
    faraday train recipe=stage_iv profile=laptop train.loop=examples/own_loop.py:train

The second also works with `faraday sweep`, and so on SLURM. The advantage and the loss that it passes take
the place of the settings' own, so leave them out if you want to set or sweep `loss.kl_coef`, say.
"""

import asyncio
import sys

import faraday
from faraday.algorithm import LossBatch, grpo_loss, leave_one_out


def loss(batch: LossBatch):
    return grpo_loss(batch, kl_coef=3e-3)


async def train(session: faraday.Session) -> None:
    async for batch in session.batches():
        sequences = await batch.sequences(advantage=lambda group: leave_one_out(group.rewards))
        await session.trainer.step(sequences, loss=loss)
        best = max(reward for group in batch.groups for reward in group.rewards)
        await session.commit(batch, {"reward/best": best})


async def main() -> None:
    async with faraday.Session(sys.argv[1:]) as session:
        await train(session)


if __name__ == "__main__":
    asyncio.run(main())
