"""The documented limits. Input that exceeds one is refused, with a message that names the limit."""

# Input
ROW_BYTES = 64 << 20
COLUMNS = 100_000
CLASSES = 100_000
FEATURE_ID = 2**31  # a LIBSVM id must be below this
JSON_DEPTH = 64
JSON_DOCUMENT_BYTES = 256 << 20  # of a JSON array of rows, which is held in memory; JSON Lines has no such limit
MAGNITUDE = 1e100  # of a training value, whose square must stay finite when summed over any number of rows

# Models
MODEL_BYTES = 1 << 30
FOLD_MODELS_BYTES = 6 << 30  # of the models of all the folds and candidates of a cross-validation, on one worker

# The server
BODY_BYTES = 16 << 20  # of a request
REPLY_NUMBERS = 6_000_000  # n_rows * (n_classes + 10), in one reply

# Output, where the limits are those of Excel and BigQuery
SHEET_ROWS = 1_048_575  # below the header
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
BIGQUERY_QUERY_BYTES = 1_000_000  # the strictest reading of BigQuery's "1 MB"
