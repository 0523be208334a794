"""Whether a hit still stands for what the archive holds. An index is always a little behind."""

from collections.abc import Callable
from dataclasses import dataclass

from cbir_core.search import Hit
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.library.marks import version_of
from orthanc_cbir.engine.indexing.library.updater import LibraryUpdater
from orthanc_cbir.engine.indexing.rules import EXCLUDED
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.records.finding_source import Finding, FindingSource, may_read


@dataclass(frozen=True)
class HitOrigin:
    """What a hit was made from."""

    study: str
    issuer: str
    version: str
    """Of the image's file, or for a finding its `version_of`."""
    finding: Finding | None = None


@dataclass(frozen=True)
class Freshness:
    generation: Generation
    on_stale: Callable[[str], None]
    """Is told of each instance that Orthanc may no longer hold as it was indexed."""
    findings: FindingSource
    updater: LibraryUpdater | None

    def origin_of(self, hit: Hit) -> HitOrigin | None:
        """None if its image or finding has been removed, withheld or described again."""
        entry = self.generation.entry(hit.instance)
        if hit.finding is None:
            is_held = entry and hit.key in entry.keys
            return (
                HitOrigin(entry.study, entry.issuer, entry.version) if entry and is_held else None
            )
        finding = self.findings.get(hit.finding)
        if not (finding and self.updater) or (entry and entry.reason == EXCLUDED):
            return None
        library = self.updater.library
        version = library.of_study(finding.study).get(finding.id)
        if version is None or library.key_of(finding.id) != hit.key:
            return None
        # Until its image is indexed, the unknown issuer lets an equal PatientID count as the same.
        return HitOrigin(finding.study, entry.issuer if entry else "", version, finding)

    def searched_on(self, image: Hit, study: str) -> list[Finding]:
        """The findings on a hit's frame that this search looks among."""
        if not (held := self.updater and self.updater.library.of_study(study)):
            return []
        place = image.instance, image.frame
        found = self.findings.of_study(study)
        return [each for each in found if each.id in held and (each.instance, each.frame) == place]

    def confirmed(self, caller: Caller, hit: Hit, origin: HitOrigin) -> Instance | None:
        """The hit's instance, if the caller may read it and it is the one that was described."""
        instance, finding = caller.instance(hit.instance), origin.finding
        now = instance and (version_of(finding, instance.version) if finding else instance.version)
        if now != origin.version:
            self.on_stale(hit.instance)
            return None
        return instance if finding is None or may_read(caller, finding) else None
