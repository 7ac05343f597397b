from faraday.rollout.prompts import task_prompt

CAPTION = "Costs in $ of ${minutes} and\n---\nother things. " * 20


def test_the_full_prompt_holds_the_caption_as_it_is(laptop):
    system, user = task_prompt(laptop("rollout.prompt=full"), CAPTION)
    assert (system.role, user.role) == ("system", "user") and CAPTION in user.content


def test_the_short_prompt_stays_short(laptop):
    _, user = task_prompt(laptop(), CAPTION)
    assert "Costs in $ of ${minutes}" in user.content and len(user.content) < 200
