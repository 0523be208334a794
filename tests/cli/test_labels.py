import pytest

from cbir_core.evaluation.labels import LabelledImage, LabelsError, read_labelled_folder

CLEAN = 'path,label,patient,modality,text\nimg/a.png,cyst,007,MR,"a, b; ü"\nimg/b.png,,,,\n'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "set"
    (folder / "img").mkdir(parents=True)
    for file in (folder / "img" / "a.png", folder / "img" / "b.png", tmp_path / "outside.png"):
        file.touch()
    return folder


def read(folder, content):
    (folder / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labelled_folder(folder)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("img/", ".\\img\\"),
        'Our cases,,\n"Exported" today\n\n' + CLEAN,
        'sep=;\n Path ;LABEL;Patient;Modality;Text\nimg/a.png;cyst;007;mr;"a, b; ü"\nimg/b.png\n',
        "text\tage\tmodality\tpatient\tlabel\tpath\na, b; ü\t9\tMR\t007\tcyst\timg/a.png\n"
        "\t\t\t\t\timg/b.png",
    ],
)
def test_reads_a_table_however_a_spreadsheet_saved_it(folder, text):
    assert read(folder, text) == [
        LabelledImage(folder / "img/a.png", "cyst", "007", "MR", "a, b; ü"),
        LabelledImage(folder / "img/b.png", "", "img/b.png", "", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
        ("file,label\nimg/a.png,x", "no header with a 'path' column"),
        ("path,label\n", "lists no images"),
        ("path,Patient ID\nimg/a.png,1", "line 1: unknown column 'patient id'"),
        ("path,label,label\nimg/a.png,x,y", "line 1: there are two 'label'"),
        ("path,text\nimg/a.png,a, b", "line 2: more values"),
        ('path,text\nimg/a.png,"open\nimg/b.png,x', "line 2: .*quotation marks"),
        ("path,label\n\n,x", "line 3: there is no path"),
        ("path\nimg/c.png", "line 2: there is no file img/c.png"),
        ("path\nimg/a.png\nimg\\a.png", "line 3: .* already on line 2"),
        ("path,modality\nimg/a.png,X-ray", "line 2: 'X-RAY' is no DICOM modality"),
        ("path,modality\nimg/a.png,MRI", "line 2: 'MRI' is no DICOM modality"),
        ("path\n..\\outside.png", "line 2: .* out of the folder"),
    ],
)
def test_names_the_line_and_cause(folder, content, message):
    with pytest.raises(LabelsError, match=message):
        read(folder, content)


def test_columns_that_are_not_read_are_named(folder, capsys):
    read(folder, "path,Diagnosis,subject\nimg/a.png,cyst,7")
    assert "not read: diagnosis, subject" in capsys.readouterr().err


def test_neither_a_link_nor_an_absolute_path_leads_outside(folder):
    outside = folder.parent / "outside.png"
    (folder / "link.png").symlink_to(outside)
    for path in ("link.png", outside):
        with pytest.raises(LabelsError, match="out of the folder"):
            read(folder, f"path\n{path}")


def test_sub_folders_are_classes(folder):
    (folder / "mass" / "deep").mkdir(parents=True)
    (folder / "mass" / "deep" / "IM1").write_bytes(bytes(128) + b"DICM")
    (folder / "mass" / "notes.txt").touch()
    (folder / "mass" / "._a.png").touch()
    assert [(image.label, image.patient) for image in read_labelled_folder(folder)] == [
        ("img", "img/a.png"),
        ("img", "img/b.png"),
        ("mass", "mass/deep/IM1"),
    ]


def test_a_folder_without_labels_is_explained(folder):
    with pytest.raises(LabelsError, match="has no labels"):
        read_labelled_folder(folder / "img")
