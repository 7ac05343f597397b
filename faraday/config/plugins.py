"""The settings of the environment, reward, advantage and loss. Each is Faraday's own, or the user's."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, NonNegativeFloat, PositiveFloat, Tag

from faraday.config.functions import UserFunction
from faraday.config.section import Part, Section, Share


class EnvSettings(Section):
    name: Literal["replication"] = "replication"


class RewardSettings(Section):
    name: Literal["score"] = "score"


class CreditSettings(Section):
    """How a rollout's advantage is shared among its turns, whichever function gave it."""

    credit: Literal["turn", "uniform"] = "turn"
    max_credit: float = Field(10.0, ge=1)


class AdvantageSettings(CreditSettings):
    name: Literal["leave_one_out"] = "leave_one_out"
    scale: Literal["loo_std", "group_std", "none"] = "loo_std"
    std_floor: PositiveFloat = 0.05
    max_abs: PositiveFloat = 5.0


class LossSettings(Section):
    name: Literal["grpo"] = "grpo"
    clip_low: Share = 0.15
    clip_high: float = Field(0.35, ge=0, allow_inf_nan=True)
    icepop: tuple[Share, Annotated[float, Field(ge=1, allow_inf_nan=True)]] = (0.3, 4.0)
    kl_coef: NonNegativeFloat = 3e-3


class FunctionSettings(Section):
    """A user's function or class, with its own settings as further keys. Reading them doesn't load it."""

    model_config = ConfigDict(extra="allow")

    name: Part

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
