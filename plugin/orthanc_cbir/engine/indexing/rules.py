"""The site's rules for what to index."""

import json
from collections.abc import Mapping

from cbir_core.index.vocabulary import wildcards
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.settings import Settings

EXCLUDED = "Left out by the settings Include and Exclude"


class InclusionRules:
    """Admits an instance that fits any rule of `Include`, if any, and none of `Exclude`."""

    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._include, self._exclude = settings.Include, settings.Exclude
        self._archive = archive
        self.stamp = json.dumps([self._include, self._exclude], sort_keys=True)

    def admit(self, instance: str) -> bool:
        if not (self._include or self._exclude):
            return True
        tags = self._archive.text_tags(instance)
        included = not self._include or any(_fits(tags, rule) for rule in self._include)
        return included and not any(_fits(tags, rule) for rule in self._exclude)


def _fits(tags: Mapping[str, str], rule: Mapping[str, str]) -> bool:
    for name, patterns in rule.items():
        values = tags.get(name, "").split("\\")
        if not any(wildcards(patterns.split("\\")).match(part.strip()) for part in values):
            return False
    return True
