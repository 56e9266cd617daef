"""From the flags that the microsim commands share to the recipe of a gate."""

from typing import Annotated

from pydantic import Field

from mimo.errors import SpecError
from mimo.link.snr import parse_snr
from mimo.microsim.recipe import EARLIER_MET, Kind, Recipe
from mimo.microsim.scope import Scope
from mimo.studies.framework.arguments import RunOptions, Snr
from mimo.studies.sttc.code_lists import Psk, resolve_codes

CHAMPIONS = ("tarokh-4", "baro-4")
KINDS: tuple[Kind, ...] = ("paper", "symmetric")
MOST_ROWS = 1_000_000
MOST_SNRS = 64

Several = Annotated[int, Field(ge=1, le=10_000)]


class GateOptions(RunOptions, total=False):
    """What a gate is fitted on, besides its champions. The defaults are the paper's.

    Args:
        psk: The PSK order of codes given as matrices (default 4).
        rx: Receive antennas (default 1).
        snr: The SNRs of each competition, in dB (default 0:2:24).
        opponents: Random generators that each champion meets in training (default 100).
        channels: Votes for each of those pairs (default 100). The symmetric gate takes a
            twentieth as many, of ten times as many pairs.
    """

    psk: Psk
    rx: Annotated[int, Field(ge=1, le=16)]
    snr: Snr
    opponents: Several
    channels: Annotated[int, Field(ge=1, le=1000)]


def make_recipe(
    kind: Kind, champions: object, frames: int, seed: int, options: GateOptions
) -> Recipe:
    """Complete what the user gave with the paper's values. No champions means the paper's."""
    if champions is None:
        named = resolve_codes(CHAMPIONS)
    else:
        named = resolve_codes(champions, options.get("psk"))
    snr_db = parse_snr(options.get("snr") or "0:2:24")
    if not 2 <= len(snr_db) <= MOST_SNRS:
        raise SpecError(
            f"A competition compares curves of 2 to {MOST_SNRS} SNRs, but --snr has "
            f"{len(snr_db)}. Give a range such as 0:2:24."
        )
    scope = Scope.around(list(named.values()), options.get("rx") or 1, snr_db)
    codes = tuple(sorted({scope.admit(code) for code in named.values()}))
    opponents, channels = options.get("opponents") or 100, options.get("channels") or 100
    recipe = Recipe(kind, scope, codes, opponents, channels, frames, seed)
    meetings = 1 if kind == "paper" else 1 + EARLIER_MET
    if (rows := len(codes) * opponents * max(channels, meetings * recipe.votes)) > MOST_ROWS:
        raise SpecError(
            f"{len(codes)} champions x {opponents:,} opponents x {channels:,} channels make "
            f"{rows:,} rows. A gate is fitted in memory: use at most {MOST_ROWS:,}."
        )
    return recipe


def require_fitted_on(recipe: Recipe, name: str, champions: object, options: GateOptions) -> None:
    """Refuse any flag that contradicts what the gate in a file was fitted on."""
    fitted = {
        "rx": recipe.scope.rx,
        "snr": recipe.scope.snr_db,
        "opponents": recipe.opponents,
        "channels": recipe.channels,
    }
    differing = [key for key, value in fitted.items() if options.get(key) not in (None, value)]
    if champions is not None:
        given = resolve_codes(champions, options.get("psk")).values()
        if {recipe.scope.admit(code) for code in given} != set(recipe.champions):
            differing.append("champions")
    if differing:
        raise SpecError(
            f"The gate {name} was fitted with another --{differing[0]}: it knows {recipe.scope}, "
            f"from {len(recipe.champions)} champion(s), {recipe.opponents} opponents and "
            f"{recipe.channels} channels. Leave that flag out, use --gate {recipe.kind} to fit a "
            "new gate, or use `mimo sttc compare`."
        )
