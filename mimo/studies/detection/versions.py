"""Which stored version of a user's detector, if any, its code still is.

    probes/FAMILY/VERSION_SNR_HASH.npy    one version's outputs at one point

A family is one source, set of weights and settings, on one link. Its versions differ in what no
hash sees. A file is never rewritten, so runs can add them at once and folders merge as a union.
"""

import fnmatch
import io
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mimo.batch.storage.folder import Folder
from mimo.detection.plugins.calling import Built
from mimo.detection.plugins.plugin import Plugin, usual_snr
from mimo.detection.plugins.probes import Outputs, Prober, are_alike, summary
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint
from mimo.studies.framework.study import active_engine
from mimo.tables.labels import PROBES

Stored = dict[str, list[tuple[float, Outputs]]]  # Each version's probes, with their SNRs.

log = logging.getLogger(__name__)


def versioned(
    plugin: Plugin, link: Link, snr_db: Sequence[float], earlier: Folder | None
) -> Plugin:
    """Try a plug-in at each SNR, and give it the version under which its counts are filed.

    Args:
        earlier: A folder whose versions are preferred: that of a run which is being repeated.
    """
    engine = active_engine()
    plugin, prober = plugin.tried(link, max(snr_db))
    probes = {}
    for point in snr_db:
        with plugin.reporting(f"At {point:g} dB", SpecError):
            probes[point] = prober.outputs(point)
    with plugin.reporting(f"At {snr_db[0]:g} dB", SpecError):
        again = Prober(Built(plugin, link, None)).outputs(snr_db[0])
    is_repeatable = are_alike(again, probes[snr_db[0]])
    if not is_repeatable and not engine.dry_run:
        log.warning(
            "%s gives other estimates each time, so every run starts a new curve. For random "
            "numbers, give it a parameter `rng`.",
            plugin.label,
        )

    family = f"{PROBES}/{fingerprint(plugin.code_hash, plugin.settings, link.key)}"
    here = _read(engine.folder, family)
    stored = _read(earlier, family) if earlier else {}
    for version, kept in here.items():
        stored[version] = stored.get(version, []) + kept
    version = _matching(stored, prober) or _new_version(family, stored, prober, probes)
    # The usual SNR's probe is one that any two folders have in common.
    usual = prober.outputs_if_any(usual_snr(link))
    wanted = probes if usual is None else {usual_snr(link): usual} | probes
    if not engine.dry_run and (new := wanted.keys() - dict(here.get(version, ())).keys()):
        engine.folder.require_writable()
        for point in new:
            _write(engine.folder, family, version, float(point), wanted[point])
    return replace(plugin, code_hash=version, probes=probes if is_repeatable else {})


def conflicting_versions(first: Folder, second: Folder) -> set[str]:
    """The versions that stand for one behaviour in one folder, and for another in the other."""
    conflicts = set()
    for name in set(first.names(PROBES)) & set(second.names(PROBES)):
        ours, theirs = (_read(folder, f"{PROBES}/{name}") for folder in (first, second))
        for version in ours.keys() & theirs.keys():
            others = dict(theirs[version])
            if any(at in others and not are_alike(others[at], one) for at, one in ours[version]):
                conflicts.add(version)
    return conflicts


def _matching(stored: Stored, prober: Prober) -> str | None:
    """A curve is of one detector throughout, so the points that were not asked for count too."""
    for version, probes in stored.items():
        if all(are_alike(prober.outputs_if_any(point), outputs) for point, outputs in probes):
            return version
    return None


def _new_version(family: str, taken: Stored, prober: Prober, probes: dict[float, Outputs]) -> str:
    """Name it by its behaviour at one fixed SNR, so that runs on other grids agree on the name."""
    usual = prober.outputs_if_any(usual_snr(prober.built.link))
    if usual is None:
        version = fingerprint(family, {point: summary(each) for point, each in probes.items()})
    else:
        version = fingerprint(family, summary(usual))
    while version in taken:
        outputs = (prober.outputs_if_any(point) for point, _ in taken[version])
        version = fingerprint(version, *(each.tobytes() for each in outputs if each is not None))
    return version


def _read(folder: Folder, family: str) -> Stored:
    names = fnmatch.filter(folder.names(family), "*_*_*.npy")
    stored: Stored = defaultdict(list)
    contents = folder.map(folder.read, [f"{family}/{name}" for name in names])
    for name, content in zip(names, contents, strict=True):
        version, snr_db, _ = name.split("_", 2)
        try:
            stored[version].append((float(snr_db), np.load(io.BytesIO(content))))
        except (ValueError, EOFError):  # A damaged probe vouches for nothing.
            stored[version].append((0.0, np.empty(0, np.float32)))
    return dict(stored)


def _write(folder: Folder, family: str, version: str, snr_db: float, outputs: Outputs) -> None:
    np.save(content := io.BytesIO(), outputs)
    name = f"{version}_{snr_db!r}_{fingerprint(content.getvalue())}.npy"
    folder.write(f"{family}/{name}", content.getvalue())
