"""The turn loop."""

from faraday.clock import Clock
from faraday.records.episode import Ending, Message, Turn
from faraday.rollout.commits import CommitWatch
from faraday.rollout.journal import Journal
from faraday.rollout.policy import CutShort, Policy
from faraday.rollout.tools import Outcome, Tools
from faraday.sandbox import Sandbox, SandboxLost


async def take_turns(
    policy: Policy, sandbox: Sandbox, tools: Tools, clock: Clock, journal: Journal, commits: CommitWatch
) -> None:
    """Play until the journal has an ending, or the sandbox is lost. History only ever grows."""
    news, busy_since = journal.log.news(journal.notice), clock.elapsed
    while clock.left:
        if not tools.open_jobs:
            busy_since = clock.elapsed
        try:
            async with clock.timeout() as timer:
                reply = await policy.reply(news)
        except TimeoutError:
            if timer.expired():
                break
            raise
        except CutShort as cut:
            turns = [Turn(reply=cut.reply, seconds=clock.elapsed)] if cut.reply is not None else []
            journal.add(*turns, ending=cut.ending)
            return

        outcome, changed, ending, is_lost = Outcome([], 0), [], None, False
        try:
            if reply.calls:
                journal.begin(reply.calls)
                outcome = await tools.carry_out(reply.calls)
            elif tools.open_jobs:
                outcome = await tools.wait_for_a_job()
            else:
                ending = Ending.FINISHED
            changed = await tools.changed_files()
            if ending is None and (notice := await journal.refund_oom(sandbox)):
                outcome.results.append(Message(role="user", content=notice))
        except SandboxLost as loss:
            ending, is_lost = ending or await journal.lost_sandbox(loss, busy_since), True
        await journal.check_coder("\n".join(result.content for result in outcome.results))

        news = outcome.results
        invalid = outcome.invalid_calls
        turn = Turn(
            reply=reply, results=news, invalid_calls=invalid, changed_files=changed, seconds=clock.elapsed
        )
        await commits.look()  # after the turn's time is taken, so that a rewind to its commit keeps the turn
        journal.add(turn, ending=ending)
        if ending is not None or is_lost:
            return
        if not news:  # it was waiting for a job when the time ran out
            break
    journal.add(ending=Ending.OUT_OF_TIME)
