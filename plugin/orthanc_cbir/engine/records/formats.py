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

MIGRATIONS = _FORMAT_1, _FORMAT_2
