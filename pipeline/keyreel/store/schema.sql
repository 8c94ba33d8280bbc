-- The catalog. docs/outputs.md describes it; the views at the end are the CSV tables.
CREATE TABLE cameras (name TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE recordings (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    video TEXT, camera TEXT REFERENCES cameras, source TEXT, path TEXT, file TEXT, stamp TEXT,
    status TEXT, message TEXT, duration_s REAL, started TEXT, skipped_s REAL, store TEXT,
    run INTEGER,
    done TEXT,  -- JSON: the fingerprint of each stage
    problem TEXT,  -- JSON, or NULL
    day TEXT,
    dated REAL,  -- Unix seconds from which its age counts
    details TEXT,  -- JSON: all that no query needs
    checksum TEXT  -- of this row and of those below that belong to it
);
CREATE INDEX by_day ON recordings (camera, day, video);
CREATE INDEX by_name ON recordings (video);
CREATE INDEX by_path ON recordings (path);
CREATE INDEX listed ON recordings (source) WHERE file IN ('present', 'unverified');
CREATE INDEX unlisted ON recordings (source, dated) WHERE file IN ('gone', 'replaced');

CREATE TABLE events (
    recording INTEGER REFERENCES recordings, position INTEGER,
    id TEXT, start_s REAL, end_s REAL, frame INTEGER, time_s REAL, confidence REAL, image TEXT,
    closeup TEXT, label TEXT, label_confidence REAL, look BLOB, embedder TEXT, embedding BLOB,
    stays INTEGER,
    "left" REAL, top REAL, "right" REAL, bottom REAL,
    track TEXT,  -- JSON
    whole TEXT,  -- JSON, if it is one part of an event that crosses files
    started TEXT,
    PRIMARY KEY (recording, position)
) WITHOUT ROWID;

CREATE TABLE keyframes (
    recording INTEGER REFERENCES recordings, position INTEGER,
    frame INTEGER, time_s REAL, start_s REAL, end_s REAL, score REAL, image TEXT,
    "left" REAL, top REAL, "right" REAL, bottom REAL,
    PRIMARY KEY (recording, position)
) WITHOUT ROWID;

CREATE TABLE findings (
    recording INTEGER REFERENCES recordings, position INTEGER,
    action TEXT, score REAL, detected INTEGER, model TEXT, model_fingerprint TEXT,
    PRIMARY KEY (recording, position)
) WITHOUT ROWID;

CREATE TABLE hits (
    recording INTEGER REFERENCES recordings, position INTEGER,
    finding INTEGER,  -- its position
    action TEXT, id TEXT, start_s REAL, end_s REAL, score REAL, peak_s REAL, image TEXT, started TEXT,
    is_near INTEGER,  -- it is a near miss
    PRIMARY KEY (recording, position)
) WITHOUT ROWID;
CREATE INDEX by_score ON hits (action, is_near, score DESC);

-- The next three follow from the events and hits, and are made again for each day that changes.
CREATE TABLE event_index (
    camera TEXT, day TEXT, id TEXT, recording TEXT,
    began TEXT, ended TEXT,  -- on the pages' clock
    action TEXT, label TEXT, unusual REAL, reason TEXT,
    cells INTEGER,  -- as bits, the cells of a 9 x 7 grid that its track may touch
    PRIMARY KEY (camera, day, id)
) WITHOUT ROWID;

CREATE TABLE descriptors (
    camera TEXT, day TEXT,
    key TEXT,  -- empty, or the revision of the model whose embeddings these are
    judged_by INTEGER,  -- events in the history when they were last scored
    ids TEXT, rows BLOB,  -- end to end; signed bytes
    PRIMARY KEY (camera, day, key)
);
CREATE INDEX by_history ON descriptors (camera, key, judged_by);

CREATE TABLE histories (camera TEXT, key TEXT, gram BLOB, PRIMARY KEY (camera, key));

CREATE TABLE runs (
    id INTEGER PRIMARY KEY, command TEXT, began TEXT, log TEXT,
    record TEXT  -- JSON; NULL until it has finished
);

CREATE TABLE recaps (
    path TEXT PRIMARY KEY, camera TEXT, day TEXT,
    moments TEXT  -- JSON: the id of each recording shown, with times in it
);
CREATE INDEX recaps_by_day ON recaps (camera, day);

-- What the overview shows of each camera's day. The card is NULL from a change until it is published.
CREATE TABLE days (camera TEXT, day TEXT, card TEXT, PRIMARY KEY (camera, day));
-- Recordings whose pages are out of date, and files to delete once no page shows them.
CREATE TABLE unpublished (id TEXT PRIMARY KEY, is_news INTEGER) WITHOUT ROWID;
CREATE TABLE unused (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE VIEW videos_table AS
SELECT video, status, duration_s, (SELECT count(*) FROM keyframes WHERE recording = number) AS keyframes,
    message, coalesce(started, '') AS started, skipped_s, store, camera, id AS recording,
    coalesce(json_extract(details, '$.clock.source'), '') AS started_from,
    camera AS _camera, day AS _day, video AS _video, number AS _number, 0 AS _position
FROM recordings;

CREATE VIEW keyframes_table AS
SELECT video, frame, time_s, start_s, end_s, score, image, r.id AS recording,
    camera AS _camera, day AS _day, video AS _video, number AS _number, position AS _position
FROM recordings r CROSS JOIN keyframes k ON k.recording = number;

CREATE VIEW events_table AS
SELECT e.id AS event, camera, video, start_s, coalesce(json_extract(whole, '$.end_s'), end_s) AS end_s,
    coalesce(e.started, '') AS started, coalesce(json_extract(whole, '$.label'), label) AS label,
    coalesce(json_extract(whole, '$.label_confidence'), label_confidence,
        json_extract(whole, '$.confidence'), confidence) AS confidence,
    (SELECT unusual FROM event_index x WHERE (x.camera, x.day, x.id) = (r.camera, r.day, e.id)) AS unusual,
    coalesce(json_extract(whole, '$.box[0]'), "left") AS "left",
    coalesce(json_extract(whole, '$.box[1]'), top) AS top,
    coalesce(json_extract(whole, '$.box[2]'), "right") AS "right",
    coalesce(json_extract(whole, '$.box[3]'), bottom) AS bottom,
    coalesce(json_extract(whole, '$.image'), image) AS image,
    coalesce((SELECT reason FROM event_index x WHERE (x.camera, x.day, x.id) = (r.camera, r.day, e.id)), '')
        AS reason,
    coalesce(json_extract(whole, '$.track'), track) AS _track, r.id AS _id,
    camera AS _camera, day AS _day, video AS _video, number AS _number, position AS _position
FROM recordings r CROSS JOIN events e ON e.recording = number
WHERE whole IS NULL OR json_extract(whole, '$.id') = e.id;

CREATE VIEW hit_events AS
SELECT h.id AS event, camera, video, start_s, end_s, coalesce(h.started, '') AS started, action AS label,
    score AS confidence, NULL AS unusual, NULL AS "left", NULL AS top, NULL AS "right", NULL AS bottom,
    image, '' AS reason, r.id AS _id
FROM recordings r CROSS JOIN hits h ON h.recording = number WHERE NOT is_near;

CREATE VIEW actions_table AS
SELECT video, action, score, CASE WHEN detected THEN 'true' ELSE 'false' END AS detected,
    r.id AS recording, model,
    camera AS _camera, day AS _day, video AS _video, number AS _number, position AS _position
FROM recordings r CROSS JOIN findings f ON f.recording = number;

CREATE VIEW hits_and_near_misses AS
SELECT video, h.action, start_s, end_s, h.score, image,
    CASE WHEN file IN ('replaced', 'unverified') THEN '' ELSE path END AS path,
    r.id AS recording, model, h.id AS event, coalesce(h.started, '') AS started, is_near AS _is_near,
    camera AS _camera, day AS _day, video AS _video, number AS _number, h.position AS _position
FROM recordings r CROSS JOIN hits h ON h.recording = number
    CROSS JOIN findings f ON f.recording = number AND f.position = finding;
CREATE VIEW hits_table AS SELECT * FROM hits_and_near_misses WHERE NOT _is_near;
CREATE VIEW near_misses_table AS SELECT * FROM hits_and_near_misses WHERE _is_near;
