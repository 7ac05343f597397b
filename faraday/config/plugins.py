"""The settings of the environment, reward, advantage and loss. Each is Faraday's own, or the user's."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, NonNegativeFloat, NonPositiveFloat, PositiveFloat, Tag

from faraday.config.functions import UserFunction
from faraday.config.section import Part, Section, Share


class EnvSettings(Section):
    """The environment: tasks, scenario and score."""

    name: Literal["replication"] = "replication"
    """`replication`, or your own class as `file.py:Name`, whose constructor's parameters become `env.*`."""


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


def _whose(section: Any) -> str:
    name = section.get("name", "") if isinstance(section, dict) else section.name
    return "<user>" if ":" in str(name) else "<faraday>"


_FARADAY, _USER, _BY_NAME = Tag("<faraday>"), Tag("<user>"), Discriminator(_whose)
AnyEnv = Annotated[Annotated[EnvSettings, _FARADAY] | Annotated[FunctionSettings, _USER], _BY_NAME]
AnyReward = Annotated[Annotated[RewardSettings, _FARADAY] | Annotated[FunctionSettings, _USER], _BY_NAME]
AnyAdvantage = Annotated[
    Annotated[AdvantageSettings, _FARADAY] | Annotated[AdvantageFunctionSettings, _USER], _BY_NAME
]
AnyLoss = Annotated[Annotated[LossSettings, _FARADAY] | Annotated[FunctionSettings, _USER], _BY_NAME]
