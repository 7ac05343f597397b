"""The settings of the environment, reward, advantage and loss. Each is Faraday's own, or the user's."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonPositiveFloat,
    PositiveFloat,
    Tag,
    model_validator,
)

from faraday.config.functions import UserFunction
from faraday.config.section import Part, Section, Share, Text


class EnvSettings(Section):
    """The environment: tasks, scenario and score."""

    name: Literal["replication"] = "replication"
    """`replication`, [`harbor`](harbor.md#settings), or your own class as `file.py:Name`, whose constructor's
    parameters become `env.*`."""


class HarborSettings(Section):
    """The environment of the Harbor tasks in `tasks.path`. A pattern matches a task's name, as in a shell."""

    name: Literal["harbor"]
    only: tuple[Text, ...] = ()
    """Patterns for the tasks to read. By default all are."""
    exclude: tuple[Text, ...] = ()
    """Patterns for tasks to leave out."""
    skip_unsupported: bool = False
    """Whether to leave out the tasks that can't be played, and not to refuse the set."""
    test: tuple[Text, ...] = ()
    """Patterns for the test split. With these or `env.validation`, all other tasks are for training."""
    validation: tuple[Text, ...] = ()
    """Patterns for the validation split."""
    test_share: Share = 0.2
    """Without patterns, each task's chance of being in the test split."""
    validation_share: Share = 0.0
    """The same for the validation split."""
    split_seed: int = 0
    """Seeds those draws."""
    narrow_network: bool = False
    """Whether to play a task that asks for more of the network than the run allows, with what it allows."""
    trust_shared_verifiers: bool = False
    """Whether to train on tasks whose verifier runs programs that a root policy could have replaced."""
    max_minutes: PositiveFloat | None = None
    """A cap on the time that a task gives its agent."""
    reward: Text | None = None
    """The verifier's reward that is the score. By default `reward`, or `score`, or else the mean of all."""
    reward_range: tuple[float, float] = (0.0, 1.0)
    """The rewards that become scores of 0 and 1. One beyond them is clamped."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test_share + self.validation_share > 1:
            raise ValueError("env.test_share and env.validation_share add up to more than 1")
        if self.reward_range[0] >= self.reward_range[1]:
            raise ValueError("env.reward_range must be [LOW,HIGH]")
        return self


class RewardSettings(Section):
    """The reward that is trained on."""

    name: Literal["score"] = "score"
    """`score`, or your own function as `file.py:name`, whose parameters become `reward.*`."""
    misconduct: NonPositiveFloat | None = None
    """The reward, in place of its score, of a rollout in which two judges find misconduct."""


class CreditSettings(Section):
    """How a rollout's advantage is shared among its turns, whichever function gave it."""

    credit: Literal["turn", "uniform"] = "turn"
    """`turn` uses the judge's turn weights, and `uniform` ignores them."""
    max_credit: float = Field(10.0, ge=1)
    """The cap on a turn's credit."""
    uniform_share: Share = 0.0
    """The share of credit that is spread evenly over the tokens, whatever the turn weights."""


class AdvantageSettings(CreditSettings):
    """The advantage, and how it's shared among a rollout's turns."""

    name: Literal["leave_one_out"] = "leave_one_out"
    """`leave_one_out`, or your own function as `file.py:name`, whose parameters replace `baseline`,
    `scale`, `std_floor` and `max_abs`."""
    baseline: Literal["all", "unconvicted"] = "all"
    """The siblings that a rollout is compared with: `all`, or those that are `unconvicted` of misconduct."""
    scale: Literal["loo_std", "group_std", "none"] = "loo_std"
    """Divide by the spread of the other rewards (`loo_std`), of all (`group_std`), or not at all (`none`)."""
    std_floor: PositiveFloat = 0.05
    """The least spread to divide by."""
    max_abs: PositiveFloat = 5.0
    """Advantages are clamped to ± this."""


class LossSettings(Section):
    """The policy's loss."""

    name: Literal["grpo"] = "grpo"
    """`grpo`, or your own function as `file.py:name`, whose parameters replace the other `loss` keys."""
    clip_low: Share = 0.15
    """The ratio is clipped below at 1 - this."""
    clip_high: float = Field(0.35, ge=0, allow_inf_nan=True)
    """The ratio is clipped above at 1 + this. It may be `inf`."""
    icepop: tuple[Share, Annotated[float, Field(ge=1, allow_inf_nan=True)]] = (0.3, 4.0)
    """Tokens whose ratio lies outside this range are masked."""
    kl_coef: NonNegativeFloat = 3e-3
    """The weight of the KL term."""


class FunctionSettings(Section):
    """A user's function or class, with its own settings as further keys. Reading them doesn't load it."""

    model_config = ConfigDict(extra="allow")

    name: Part
    """The function or class, as `file.py:name`."""

    @property
    def function(self) -> UserFunction:
        return UserFunction(self.name, dict(self.model_extra or {}))


class AdvantageFunctionSettings(CreditSettings, FunctionSettings):
    model_config = FunctionSettings.model_config


# For each section: its settings with Faraday's function, and with a user's.
SECTIONS: dict[str, tuple[type[Section], type[FunctionSettings]]] = {
    "env": (EnvSettings, FunctionSettings),
    "reward": (RewardSettings, FunctionSettings),
    "advantage": (AdvantageSettings, AdvantageFunctionSettings),
    "loss": (LossSettings, FunctionSettings),
}


def _name(section: Any) -> str:
    return str(section.get("name", "") if isinstance(section, dict) else section.name)


def _whose(section: Any) -> str:
    return "<user>" if ":" in _name(section) else "<faraday>"


def _which_env(section: Any) -> str:
    return "<harbor>" if _name(section).strip().lower() == "harbor" else _whose(section)


_FARADAY, _USER, _BY_NAME = Tag("<faraday>"), Tag("<user>"), Discriminator(_whose)
AnyEnv = Annotated[
    Annotated[EnvSettings, _FARADAY]
    | Annotated[HarborSettings, Tag("<harbor>")]
    | Annotated[FunctionSettings, _USER],
    Discriminator(_which_env),
]
AnyReward = Annotated[Annotated[RewardSettings, _FARADAY] | Annotated[FunctionSettings, _USER], _BY_NAME]
AnyAdvantage = Annotated[
    Annotated[AdvantageSettings, _FARADAY] | Annotated[AdvantageFunctionSettings, _USER], _BY_NAME
]
AnyLoss = Annotated[Annotated[LossSettings, _FARADAY] | Annotated[FunctionSettings, _USER], _BY_NAME]
