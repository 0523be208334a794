"""Real lesions in a real Orthanc, searched by their marks, for a test and a benchmark."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cbir_core.evaluation.marked import SHOWN, boxed_hit
from cbir_core.pixels.framing import Box
from orthanc_cbir.cli.images.sources import find_sources


class LesionArchive:
    def __init__(self, pacs, folder, items):
        """Stores some items of a labelled folder as `import` would."""
        self.pacs, self._saved = pacs, {}
        sources = {source.path: source for source in find_sources(folder).sources}
        self.items = {pacs.store(sources[item.path].open().read())["ID"]: item for item in items}

    def save_only(self, instances, *, labelled=False):
        """Makes these instances' regions the saved findings."""
        for instance in set(self._saved) - set(instances):
            self.pacs.delete(f"/cbir/findings/{self._saved.pop(instance)}")
        for instance in sorted(set(instances) - set(self._saved)):
            item = self.items[instance]
            finding = {"Instance": instance, "Region": list(item.lesion.region)}
            finding["Labels"] = [item.label] if labelled else []
            self._saved[instance] = self.pacs.post("/cbir/findings", finding)["ID"]
        self.pacs.settled(3600)

    def pages(self, queries, *, marked=True, left_out=frozenset(), **options):
        """For each query, whether each of its first ten is right and on its lesion.

        Hits on the instances `left_out` are passed over.
        """

        def page(instance):
            item, hits = self.items[instance], []
            example = {"Instance": instance} | (
                {"Region": list(item.lesion.region)} if marked else {}
            )
            for limit in 2 * SHOWN, 20 * SHOWN:
                results = self.pacs.search(example, Limit=limit, **options)["Results"]
                hits = [hit for hit in results if hit["Instance"] not in left_out][:SHOWN]
                if len(hits) == SHOWN:
                    break
            scored = np.zeros((SHOWN, 2))
            for rank, hit in enumerate(hits):
                if found := self.items.get(hit["Instance"]):
                    boxed = boxed_hit(item, found, hit["Region"] and Box(*hit["Region"]))
                    scored[rank] = boxed.is_right, boxed.on_lesion
            return scored

        with ThreadPoolExecutor(2) as clients:
            return list(clients.map(page, queries))

    def of_patients(self, instances):
        """All instances of these instances' patients."""
        patients = {self.items[instance].patient for instance in instances}
        return {instance for instance, item in self.items.items() if item.patient in patients}


def shares(pages):
    """Precision at 10, and the share of the hits whose box is on the lesion."""
    return np.mean(pages, axis=(0, 1))
