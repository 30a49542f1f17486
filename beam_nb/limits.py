"""The documented limits. Input that exceeds one is refused, with a message that names the limit."""

# Input
MAX_ROW_BYTES = 64 << 20
MAX_COLUMNS = 100_000
MAX_CLASSES = 100_000
FEATURE_ID_BOUND = 2**31  # a LIBSVM id must be below this
MAX_JSON_DEPTH = 64
MAX_JSON_DOCUMENT_BYTES = 256 << 20  # of a JSON array of rows, which is held in memory; JSON Lines has no such limit
MAX_MAGNITUDE = 1e100  # of a training value, whose square must stay finite when summed over any number of rows

# Models
MAX_MODEL_BYTES = 1 << 30
MAX_FOLD_MODELS_BYTES = 6 << 30  # of the models of all the folds and candidates of a cross-validation, on one worker

# The server
MAX_BODY_BYTES = 16 << 20  # of a request
MAX_REPLY_NUMBERS = 6_000_000  # n_rows * (n_classes + 10), in one reply

# Output, where the limits are those of Excel and BigQuery
MAX_SHEET_ROWS = 1_048_575  # below the header
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
MAX_BIGQUERY_QUERY_BYTES = 1_000_000  # the strictest reading of BigQuery's "1 MB"
