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
from mimo.detection.plugins.plugin import FRAMES, Plugin, usual_snr
from mimo.detection.plugins.probes import Outputs, Prober, are_alike, summary
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint
from mimo.studies.framework.study import active_engine
from mimo.tables.labels import PROBES

Stored = dict[str, list[tuple[float, Outputs]]]  # Each version's probes, with their SNRs.

log = logging.getLogger(__name__)


class Versioned:
    """A plug-in that has been tried at some SNRs, and the version that its counts are filed under.

    Args:
        earlier: A folder whose versions are preferred: that of a run which is being repeated.
    """

    def __init__(
        self, plugin: Plugin, link: Link, snr_db: Sequence[float], earlier: Folder | None
    ) -> None:
        self._engine = engine = active_engine()
        self._plugin, self._prober = plugin.tried(link, max(snr_db), soft=bool(link.outer_code))
        plugin, prober, probes = self._plugin, self._prober, self._probes(snr_db)
        with plugin.reporting(f"At {snr_db[0]:g} dB", SpecError):
            again = Prober(Built(plugin, link, None)).outputs(snr_db[0])
        self._is_repeatable = are_alike(again, probes[snr_db[0]])
        if not self._is_repeatable and not engine.dry_run:
            log.warning(
                "%s gives other estimates each time, so every run starts a new curve. For random "
                "numbers, give it a parameter `rng`.",
                plugin.label,
            )

        family = f"{PROBES}/{fingerprint(FRAMES, plugin.code_hash, plugin.settings, link.key)}"
        here = _read(engine.folder, family)
        stored = _read(earlier, family) if earlier else {}
        for version, kept in here.items():
            stored[version] = stored.get(version, []) + kept
        version = _matching(stored, prober) or _new_version(family, stored, prober, probes)
        self._family, self._version = family, version
        self._filed = {point for point, _ in here.get(version, ())}
        # The usual SNR's probe is one that any two folders have in common.
        if (usual := prober.outputs_if_any(usual_snr(link))) is not None:
            self._file({usual_snr(link): usual})

    def at(self, snr_db: Sequence[float]) -> Plugin:
        """Return the plug-in for counting at these SNRs, once their probes are stored."""
        self._file(probes := self._probes(snr_db))
        checked = probes if self._is_repeatable else {}
        return replace(self._plugin, code_hash=self._version, probes=checked)

    def _probes(self, snr_db: Sequence[float]) -> dict[float, Outputs]:
        probes = {}
        for point in snr_db:
            with self._plugin.reporting(f"At {point:g} dB", SpecError):
                probes[point] = self._prober.outputs(point)
        return probes

    def _file(self, probes: dict[float, Outputs]) -> None:
        if not self._engine.dry_run and (new := probes.keys() - self._filed):
            self._engine.folder.require_writable()
            for point in new:
                _write(
                    self._engine.folder, self._family, self._version, float(point), probes[point]
                )
            self._filed |= new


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
