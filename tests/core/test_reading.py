"""What a report's sentences affirm, doubt and deny. The sentences are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_core.text.reading import (
    Clause,
    Lexicon,
    LexiconError,
    excerpt,
    parse_query,
    read,
    respellings,
)

LEXICON = Lexicon.shipped()


def meaning(text, query, lexicon=LEXICON):
    """The surest way in which the text has all that the query asks for."""
    reading, clauses = read(text, lexicon), parse_query(query, lexicon)
    assert clauses
    for kind in "affirmed", "doubted", "denied":
        if all(f" {' '.join(each.terms)} " in f" {getattr(reading, kind)} " for each in clauses):
            return kind
    return None


def misread(kind, query, texts):
    return {text: found for text in texts if (found := meaning(text, query)) != kind}


def test_affirmed():
    assert not misread(
        "affirmed",
        "pneumothorax",
        [
            "No change in the pneumothorax.",
            "No significant interval change in size of the right pneumothorax.",
            "The pneumothorax has not resolved.",
            "The pneumothorax has nearly resolved.",
            "Partial resolution of the pneumothorax.",
            "No effusion, but a pneumothorax is seen.",
            "No effusion, small left pneumothorax.",
            "No effusion, pneumothorax is present.",
            "No effusion; pneumothorax.",
            "No effusion and there is a pneumothorax.",
            "Pneumothorax without mediastinal shift.",
            "Pneumothorax, effusion not seen.",
            "Left pneumothorax is stable and the effusions have resolved.",
            "Large pneumothorax (no shift) on the left.",
            "Rib fracture (not displaced) and pneumothorax.",
            "Pneumothorax, infection cannot be excluded.",
            "No effusion\nPneumothorax on the left",
            "no effusion\npneumothorax on the left",
            "1. No effusion\n2. Pneumothorax",
            "Effusion: none\nPneumothorax: small",
            "Effusion: No\nPneumothorax: Yes",
            "No fluid within the pneumothorax.",
            "CT without contrast shows a pneumothorax.",
            "History: fall. Small pneumothorax.",
            "History: fall\nSmall pneumothorax.\nImpression: As above.",
            "INDICATION: pain FINDINGS: pneumothorax",
            "CLINICAL HISTORY\nFall.\nFINDINGS\nPneumothorax.",
            "Compared with May 2020 the pneumothorax is larger.",
            "Bilateral pneumothoraces. No effusion.",
            "Small PTX.",
            "A new pneumothorax, not seen on the prior study.",
            "Not previously seen is a pneumothorax.",
            "There is no consolidation and no sizeable effusion on either side\nSmall PTX.",
            "Right hydropneumothorax.",
            "Kein Erguss, aber ein Pneumothorax rechts.",
            "Keine Änderung des Pneumothorax.",
            "Pas de modification du pneumothorax.",
            "Sin cambios en el neumotórax.",
            "The PAS stain and the Ni level are as in pneumothorax.",
        ],
    )


def test_denied():
    assert not misread(
        "denied",
        "pneumothorax",
        [
            "No pneumothorax.",
            "NO FOCAL CONSOLIDATION, LARGE EFFUSION, OR PNEUMOTHORAX IS SEEN.",
            "No consolidation, effusion, pneumothorax.",
            "No nodule over 2.5 mm or pneumothorax.",
            "There is no evidence of\npneumothorax.",
            "There is no evidence of\r\nPneumothorax.",
            "THERE IS NO FOCAL CONSOLIDATION, PLEURAL EFFUSION OR LARGE APICAL\nPNEUMOTHORAX.",
            "THE HEART IS NORMAL IN SIZE AND SHAPE. NO EFFUSION OR APICAL\nPNEUMOTHORAX.",
            "The heart is normal in size and there is no effusion or apical\n\npneumothorax.",
            "Kein Nachweis eines Ergusses und auch nicht eines ventralen\nPneumothorax.",
            "Kein Nachw. eines Pneumothorax.",
            "Ein Pneumothorax lässt sich nicht abgrenzen.",
            "Il n'est pas retrouvé de pneumothorax.",
            "En el hemitórax no se observa un neumotórax.",
            "No rib fx. or pneumothorax.",
            "No evidence of:\n- effusion\n- pneumothorax",
            "No new, large left pneumothorax is seen.",
            "A pneumothorax is not convincingly demonstrated.",
            "Neither effusion nor pneumothorax.",
            "Pneumothorax is not seen.",
            "Pneumothorax and effusion are absent.",
            "Pneumothorax, edema or effusion is not identified.",
            "The previously seen left pneumothorax has resolved.",
            "The pneumothorax (left) is no longer visible.",
            "Resolved pneumothorax.",
            "Interval resolution of the pneumothorax.",
            "Pneumothorax has been ruled out.",
            "Pneumothorax: none.",
            "Pneumothorax: No",
            "Pneumothorax: negative",
            "Pneumothorax: no visible pneumothorax.",
            "Pleura: negative for pneumothorax.",
            "Pneumothorax? No.",
            "No lucency that could represent a pneumothorax.",
            "No line consistent with pneumothorax.",
            "A skin fold rather than a pneumothorax.",
            "I do not see a pneumothorax.",
            "Kein Pneumothorax.",
            "Kein Nachweis von Erguss, Infiltrat oder Pneumothorax.",
            "Ein Pneumothorax ist nicht nachweisbar.",
            "Pas de pneumothorax.",
            "Il n'y a pas d'épanchement ni de pneumothorax.",
            "No se observa derrame ni neumotórax.",
            "Sin neumotórax.",
            "A teaching case of the chest, with a nodule.\n\nKein Pneumothorax.",
        ],
    )


def test_doubted():
    assert not misread(
        "doubted",
        "pneumothorax",
        [
            "Pneumothorax cannot be excluded.",
            "A small pneumothorax is not entirely excluded.",
            "Cannot rule out pneumothorax.",
            "No effusion, possible pneumothorax.",
            "Lucency may represent a pneumothorax.",
            "Lucency concerning for pneumothorax.",
            "Pneumothorax vs. skin fold.",
            "Pneumothorax is unlikely.",
            "?pneumothorax",
            "Evaluate for pneumothorax.",
            "History of pneumothorax.",
            "Her mother had a pneumothorax.",
            "INDICATION: Pain. Pneumothorax.\nFINDINGS: Clear lungs.",
            "Clinical history:\nFall.\nPneumothorax.\nFindings:\nClear lungs.",
            "Fragestellung: Pneumothorax\nBefund: unauffällig",
            "V.a. Pneumothorax.",
            "Ein Pneumothorax ist nicht auszuschließen.",
            "Un pneumothorax ne peut être exclu.",
            "No se puede descartar neumotórax.",
        ],
    )


SAME = [
    ("Acute pulmonary emboli", "PE", "pe", "embolism", "pulmonary embolus"),
    ("Bilateral PEs", "emboli", "pulmonary embolism"),
    ("Saddle embolus", "PE"),
    ("Hepatic metastases", "metastasis", "metastatic", "liver mets", "metastases in the liver"),
    ("Metastases in both lobes of the liver", "liver metastasis"),
    ("Pulmonary oedema", "edema", "lung edema", "oedematous"),
    ("Fractures of the left 5th, sixth, and 7th ribs", "rib fracture"),
    ("Sarcoidosis", "sarcoid"),
    ("Haemorrhagic tumour", "hemorrhage", "tumors", "neoplasm"),
    ("The heart is mildly enlarged", "cardiomegaly", "enlarged heart"),
    ("Pleural and pericardial effusions", "pleural effusion", "pericardial effusion", "effusion"),
    ("Glioblastoma", "GBM", "glioma", "brain tumour"),
    ("Atelectatic, stenotic, fibrotic bronchi", "atelectasis stenoses fibrosis bronchus"),
    ("Vertebrae, diverticula, apices", "vertebral diverticulum apex"),
    ("Erdheim-Chester disease with xanthomata", "erdheim chester", "xanthomas"),
    ("BI-RADS® Category: 4a", "BI-RADS 4", "birads 4A", "BIRADS4", "bi-rads IV", '"BI-RADS 4"'),
    ("WHO grade IV", "grade 4"),
    ("A nodule in the left upper lobe", '"left upper lobes"', "\u201cupper lobe\u201d nodules"),
    ("右肺に結節", "結節"),
]
DIFFERENT = [
    ("BI-RADS 2. A cyst of 4 mm", "BI-RADS 4"),
    ("BI-RADS 4A", "BI-RADS 4C"),
    ("PI-RADS 4", "BI-RADS 4"),
    ("Radiografie pe torace", "pulmonary embolism"),
    ("Coil embolisation", "embolism"),
    ("Non-calcified nodule", "calcified"),
    ("Pneumothorax-free", "pneumothorax"),
    ("History of breast cancer. A mass in the liver", "breast mass"),
    ("Knee joint with a small effusion", "pleural effusion"),
    ("Lungs are clear. Pericardial effusion", "pleural effusion"),
    ("Lung cancer. Brain: a parietal mass with edema", "pulmonary edema"),
    ("Breast cancer metastatic to the lung", "lung cancer"),
    ("Normal heart with enlarged hila", "cardiomegaly"),
    ("Normal heart, enlarged thyroid", "cardiomegaly"),
    ("Upper lobe on the left", '"left upper lobe"'),
    ("It is on the left. Upper lobe is clear", '"left upper"'),
    ("No glioblastoma", "glioma"),
    ("節結", "結節"),
]


def test_words_that_mean_the_same_meet():
    assert not [(t, q) for t, *queries in SAME for q in queries if meaning(t, q) != "affirmed"]


def test_words_that_differ_do_not():
    assert not [(text, query) for text, query in DIFFERENT if meaning(text, query)]


def test_a_finding_that_no_list_has_is_denied_like_any_other():
    assert meaning("No evidence of Rosai-Dorfman disease.", "rosai dorfman") == "denied"


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        ("Old rib fractures. No pneumothorax. Possible pneumonia.", {"Fracture", "Rib fracture"}),
        ("History: lymphoma\nFindings: no enlargement of the heart", set()),
        ("Subcutaneous emphysema and mass effect.", {"Subcutaneous emphysema", "Mass effect"}),
        ("Meningioma is favoured over glioma. No pituitary adenoma.", {"Meningioma"}),
        ("No haemorrhage within the GBM.", {"Glioblastoma", "Glioma", "Brain tumor"}),
        ("Recommendation: biopsy.\nBIRADS 4b", {"BI-RADS 4", "BI-RADS 4B"}),
        ("Previously BI-RADS 3, now BI-RADS 4.", {"BI-RADS 4"}),
        ("Nicht dislozierte Fraktur.", {"Fracture"}),
        ("Budd-Chiari syndrome. Low probability of PE.", {"Budd-Chiari syndrome"}),
        ("Befund: Pleuraerguss links, kein Infiltrat.", {"Pleural effusion"}),
    ],
)
def test_findings(text, findings):
    assert set(read(text, LEXICON).findings) == findings


def test_every_shipped_finding_is_read_from_its_own_name():
    names = [finding.label for finding in LEXICON.findings.values()]
    assert len(names) > 500
    assert not [name for name in names if name not in read(f"{name}.", LEXICON).findings]
    assert not [name for name in names if read(f"No {name}.", LEXICON).findings]
    assert not [name for name in names if meaning(name, name.lower()) != "affirmed"]


def test_a_query_can_ask_for_denials():
    [pneumothorax], [effusion] = (parse_query(each, LEXICON) for each in ("PTX", "effusion"))
    denied = Clause(pneumothorax.terms, denied=True)
    for query in "no pneumothorax", "kein Pneumothorax", "no evidence of PTX", "PTX not seen":
        assert parse_query(query, LEXICON) == [denied]
    assert parse_query("effusion without pneumothorax", LEXICON) == [effusion, denied]


REPORT = """INDICATION: Pneumothorax?
FINDINGS: No   effusion.  The heart is
mildly enlarged. Small left pneumothoraces.
IMPRESSION: 1. Air leak.
2. Follow up."""


@pytest.mark.parametrize(
    ("query", "shown", "marked"),
    [
        ("", "1. Air leak. 2. Follow up.", []),
        ("effusion", "1. Air leak. 2. Follow up.", []),
        ("no effusion", "No effusion.", ["effusion"]),
        ("PTX", "Small left pneumothoraces.", ["pneumothoraces"]),
        ('"small left"', "Small left pneumothoraces.", ["Small left"]),
        ("cardiomegaly", "The heart is mildly enlarged.", ["heart", "enlarged"]),
    ],
)
def test_excerpt(query, shown, marked):
    text, spans = excerpt(REPORT, parse_query(query, LEXICON), LEXICON)
    assert (text, [text[start:end] for start, end in spans]) == (shown, marked)


def test_a_long_sentence_is_cut_around_its_match():
    long = "word " * 200 + "abscess " + "word " * 200
    text, [(start, end)] = excerpt(long, parse_query("abscesses", LEXICON), LEXICON)
    assert (text[0], text[start:end], text[-1]) == ("…", "abscess", "…")
    assert len(text) <= 242


def test_respellings():
    assert respellings("no Pnuemothorax left", LEXICON)[0] == "no pneumothorax left"
    assert respellings("pneumothoraces oedema", LEXICON) == []
    assert respellings("pnuemothorax", LEXICON, is_used=lambda term: True) == []
    assert respellings("dorfmann", LEXICON) == []
    assert respellings("dorfmann", LEXICON, vocabulary=["dorfman"]) == ["dorfman"]


PIECES = ["no", "not seen", "or", "and", "vs", "none", "heart", "enlarged", "PE", "BI-RADS", "4"]
PIECES += ["History", "non", "結", "é", "\u0301", "½"]
TEXTS = st.lists(st.sampled_from([*PIECES, *',.:;()?"-\n']) | st.text(max_size=2)).map(" ".join)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_any_text_gives_plain_terms_and_spans_in_order(text, query):
    reading, clauses = read(text, LEXICON), parse_query(query, LEXICON)
    terms = f"{reading.affirmed} {reading.doubted} {reading.denied}".split()
    assert all(term.isalnum() for term in [*terms, *(t for c in clauses for t in c.terms)])
    shown, spans = excerpt(text, clauses + parse_query(text, LEXICON), LEXICON)
    edges = [0, *(edge for span in spans for edge in span), len(shown)]
    assert edges == sorted(edges)


def test_a_site_adds_a_language_and_findings(tmp_path):
    (file := tmp_path / "site.toml").write_text(
        """
        language = "nl"
        headings.impression = "Conclusie"
        cues.denies_next = ["geen"]
        [findings]
        Pneumothorax = "klaplong"
        "Rosai-Dorfman disease" = { names = "RDD", kind_of = "Lymphadenopathy" }
        """,
        "utf-8-sig",
    )
    site = Lexicon.load([file])
    assert site.version != LEXICON.version
    assert meaning("Geen klaplong.", "PTX", site) == "denied"
    assert read("RDD", site).findings == ["Rosai-Dorfman disease", "Lymphadenopathy"]
    assert excerpt("Hoest. Conclusie: goed.", [], site) == ("goed.", [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("é".encode("utf-16"), "UTF-8"),
        (b"[cues", "not valid TOML"),
        (b"finding = 1", "finding is an unknown key"),
        (b"cues.denies = 'geen'", "cues.denies: Input should be 'denies_next'"),
        (b"cues.denies_next = ['--']", "cues.denies_next.0: it has no word"),
        (b"findings.A = ['\xcc\x81']", "it has no word"),
        (b"sites = 'upper arm'", "not one word"),
        (b"findings.A.kind_of = 'Bee'", "the unknown Bee"),
        (b"findings.A.context = 'tail'", "unknown context 'tail'"),
    ],
)
def test_a_bad_lexicon_is_named_with_its_fault(tmp_path, content, message):
    file = tmp_path / "site.toml"
    if content:
        file.write_bytes(content)
    with pytest.raises(LexiconError, match=f"site.toml.*{message}"):
        Lexicon.load([file])
