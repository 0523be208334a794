"""The formats of the file of what people wrote. Each script leads from the one before."""

_FORMAT_1 = """
CREATE TABLE diagnoses (
    study_uid TEXT NOT NULL,
    labels TEXT NOT NULL,      -- a JSON list
    text TEXT NOT NULL,
    patient_id TEXT NOT NULL,  -- as a check, or empty
    revision TEXT NOT NULL,
    absent_since REAL,         -- when its study was first seen to be missing, in seconds since 1970
    owner TEXT,                -- JSON: the study that it was last shown with
    serial INTEGER PRIMARY KEY AUTOINCREMENT
);
CREATE INDEX by_uid ON diagnoses (study_uid)"""

_FORMAT_2 = """
UPDATE diagnoses SET owner = json_object(
    'study', json_extract(owner, '$[0]'),
    'patient_id', json_extract(owner, '$[1]'),
    'series_uids', json_extract(owner, '$[2]')
) WHERE owner IS NOT NULL;
CREATE INDEX by_owner ON diagnoses (json_extract(owner, '$.study'));
ALTER TABLE diagnoses ADD COLUMN author TEXT;
ALTER TABLE diagnoses ADD COLUMN time TEXT;        -- ISO 8601, in UTC
ALTER TABLE diagnoses ADD COLUMN entered_by TEXT;  -- who imported it, if not its author
CREATE TABLE history (
    current TEXT NOT NULL,     -- the revision, in `diagnoses`, that this is an earlier version of
    revision TEXT NOT NULL,
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX by_current ON history (current);
CREATE TABLE fingerprints (
    study TEXT PRIMARY KEY,    -- Orthanc's identifier of a study that owns a diagnosis
    fingerprint TEXT,          -- JSON: one of its images
    due INTEGER NOT NULL       -- whether it has to be taken again
) WITHOUT ROWID;
CREATE INDEX due ON fingerprints (study) WHERE due;
INSERT INTO fingerprints
    SELECT DISTINCT json_extract(owner, '$.study'), NULL, 1 FROM diagnoses WHERE owner IS NOT NULL;
CREATE TABLE identities (
    study_uid TEXT NOT NULL,
    study TEXT NOT NULL,
    identity TEXT NOT NULL,    -- JSON: a name, IDs and birth date that its text may hold
    absent_since REAL,
    PRIMARY KEY (study_uid, study, identity)
) WITHOUT ROWID;
CREATE INDEX by_study ON identities (study);
CREATE TABLE findings (
    id TEXT NOT NULL UNIQUE,
    anchor TEXT NOT NULL,      -- JSON: the frame that it was last seen on
    study TEXT NOT NULL,       -- these three repeat the anchor's
    study_uid TEXT NOT NULL,
    instance TEXT NOT NULL,
    file TEXT,                 -- Orthanc's UUID of the file that has its pixels, if one has
    absent_since REAL,
    patient_id TEXT NOT NULL,  -- as a check, or empty
    revision TEXT NOT NULL,
    region TEXT NOT NULL,      -- a JSON list: x, y, width and height, in fractions
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX findings_by_study ON findings (study);
CREATE INDEX findings_by_uid ON findings (study_uid);
CREATE INDEX findings_by_instance ON findings (instance);
CREATE INDEX waiting_findings ON findings (id) WHERE file IS NULL;
CREATE TABLE finding_history (
    finding TEXT NOT NULL,
    revision TEXT NOT NULL,
    region TEXT NOT NULL,
    labels TEXT NOT NULL,
    text TEXT NOT NULL,
    author TEXT,
    time TEXT,
    entered_by TEXT,
    serial INTEGER PRIMARY KEY
);
CREATE INDEX by_finding ON finding_history (finding);
CREATE TABLE excluded_labels (  -- which are not to be read from reports
    folded TEXT PRIMARY KEY,
    label TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE reports (         -- every version of each
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,     -- of all that was sent, by which a repeat is known
    accession_number TEXT NOT NULL,  -- these four as they were sent, or empty
    study_uid TEXT NOT NULL,
    patient_id TEXT NOT NULL,
    report_id TEXT NOT NULL,
    status TEXT NOT NULL,
    issued TEXT,               -- ISO 8601, in UTC, as is `received`
    received TEXT NOT NULL,
    withheld INTEGER NOT NULL, -- whether its sender was not allowed to read the study
    owner TEXT,                -- JSON: the study that it is shown with
    owner_study TEXT,
    owner_uid TEXT,
    absent_since REAL,
    author TEXT,
    codes TEXT NOT NULL,       -- a JSON list of [system, code, meaning]
    text TEXT NOT NULL
);
CREATE INDEX reports_by_number ON reports (accession_number) WHERE accession_number != '';
CREATE INDEX reports_by_uid ON reports (study_uid) WHERE study_uid != '';
CREATE INDEX reports_by_owner ON reports (owner_study) WHERE owner_study IS NOT NULL;
CREATE INDEX reports_by_owner_uid ON reports (owner_uid) WHERE owner_uid IS NOT NULL"""

_FORMAT_3 = """
CREATE TABLE records (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL,      -- JSON: a `Record`, from which the other columns are taken
    kind TEXT AS (json_extract(record, '$.kind')) STORED,
    id TEXT AS (json_extract(record, '$.id')) STORED,
    uid TEXT AS (json_extract(record, '$.subject.study_uid')) STORED,
    number TEXT AS (json_extract(record, '$.subject.accession_number')) STORED,
    patient_id TEXT AS (json_extract(record, '$.subject.patient_id')) STORED,
    owner_uid TEXT AS (json_extract(record, '$.owner.uid')) STORED,
    instance TEXT AS (json_extract(record, '$.anchor.instance')) STORED,
    x REAL AS (json_extract(record, '$.version.region[0]')) STORED,
    sender TEXT AS (json_extract(record, '$.sender')) STORED,
    conflict TEXT AS (json_extract(record, '$.placement.conflict')) STORED,
    is_shown INTEGER AS (json_extract(record, '$.placement.shown[0]') IS NOT NULL) STORED,
    characters INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE versions (        -- the earlier ones of notes and findings
    serial INTEGER PRIMARY KEY, record INTEGER NOT NULL, version TEXT NOT NULL
);
CREATE TABLE links (           -- each record's owner, candidates and last named studies
    study TEXT, record INTEGER, PRIMARY KEY (study, record)
) WITHOUT ROWID;
CREATE TABLE merged_patients (patient_id TEXT PRIMARY KEY, person TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX by_person ON merged_patients (person);
INSERT INTO records (serial, record) SELECT serial, json_object(
    'kind', 'report', 'id', report_id, 'absent_since', absent_since,
    'subject', json_object('study_uid', study_uid, 'accession_number', accession_number,
        'patient_id', patient_id),
    'hold', iif(withheld, 'forbidden', iif(owner_study = '', 'no_patient', NULL)),
    'owner', iif(owner_study != '', json_set(owner, '$.uid', owner_uid,
        '$.series', json_extract(owner, '$.series_uids'),
        '$.by_number', accession_number != '' AND owner_uid != study_uid), NULL),
    'version', json_object('revision', lower(hex(digest)),
        'signature', json_object('time', received),
        'report', json_object('text', text, 'status', status, 'issued', issued, 'author', author,
            'id', report_id, 'codes', json((
                SELECT json_group_array(json_object('system', json_extract(value, '$[0]'),
                    'code', json_extract(value, '$[1]'), 'meaning', json_extract(value, '$[2]')))
                FROM json_each(codes)))))
) FROM reports;
INSERT INTO records (record) SELECT json_object(
    'kind', 'note', 'id', revision, 'absent_since', absent_since,
    'subject', json_object('study_uid', study_uid, 'accession_number', '',
        'patient_id', iif(patient_id = '?', '', patient_id)),
    'hold', iif(patient_id = '?', 'no_patient', NULL),
    'owner', json_set(owner, '$.uid', study_uid, '$.series', json_extract(owner, '$.series_uids'),
        '$.is_anonymised', EXISTS (SELECT 1 FROM fingerprints
            WHERE study = json_extract(owner, '$.study')
            AND json_extract(fingerprint, '$.is_anonymised'))),
    'version', {version})
) FROM diagnoses ORDER BY serial;
INSERT INTO records (record) SELECT json_object(
    'kind', 'finding', 'id', id, 'absent_since', absent_since,
    'subject', json_object('study_uid', study_uid, 'accession_number', '',
        'patient_id', patient_id),
    'anchor', json_set(anchor, '$.file', file), 'owner', json_set(anchor, '$.uid', study_uid),
    'placement', json_object('shown', iif(
        file IS NOT NULL AND patient_id IN ('', json_extract(anchor, '$.patient_id')),
        json_array(study), json_array())),
    'version', {version}, 'region', json(region))
) FROM findings ORDER BY serial;
CREATE INDEX records_by_id ON records (kind, id);
INSERT INTO versions (record, version) SELECT records.serial, {version})
    FROM history JOIN records ON kind = 'note' AND id = current ORDER BY history.serial;
INSERT INTO versions (record, version) SELECT records.serial, {version}, 'region', json(region))
    FROM finding_history JOIN records ON kind = 'finding' AND id = finding
    ORDER BY finding_history.serial;
UPDATE records SET characters = length(coalesce(
    json_extract(record, '$.version.report.text'), json_extract(record, '$.version.text')));
UPDATE records SET record = json_set(record, '$.placement',
    json_object('conflict', json_extract(record, '$.hold')))
    WHERE json_extract(record, '$.hold') > '';
INSERT INTO links SELECT json_extract(record, '$.owner.study'), serial FROM records
    WHERE owner_uid IS NOT NULL;
INSERT OR IGNORE INTO fingerprints SELECT owner_study, NULL, 1 FROM reports WHERE owner_study != '';
DROP TABLE diagnoses; DROP TABLE history; DROP TABLE reports;
DROP TABLE findings; DROP TABLE finding_history;
CREATE INDEX records_by_uid ON records (kind, uid, conflict, characters) WHERE uid != '';
CREATE INDEX records_by_number ON records (number, patient_id, id, conflict, characters)
    WHERE number != '';
CREATE INDEX records_by_owner ON records (owner_uid) WHERE owner_uid IS NOT NULL;
CREATE INDEX records_by_place ON records (instance, x) WHERE instance IS NOT NULL;
CREATE INDEX records_by_sender ON records (sender) WHERE sender IS NOT NULL;
CREATE INDEX records_not_shown ON records (kind, conflict) WHERE NOT is_shown;
CREATE INDEX versions_by_record ON versions (record);
CREATE INDEX links_by_record ON links (record)""".format(
    version="json_object('revision', revision, 'labels', json(labels), 'text', text, 'signature',"
    " json_object('author', author, 'time', time, 'entered_by', entered_by)"
)

MIGRATIONS = _FORMAT_1, _FORMAT_2, _FORMAT_3
