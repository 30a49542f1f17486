"""The stated limits. Input past one is refused, by name."""

ROW_BYTES = 64 << 20
CLASSES = 100_000
COLUMNS = 100_000
FEATURE_ID = 2**31  # exclusive
JSON_DEPTH = 64
JSON_DOCUMENT_BYTES = 256 << 20  # of an array of rows, which is held in memory; JSON Lines is not
MODEL_BYTES = 1 << 30
FOLD_MODELS_BYTES = 6 << 30  # of all the folds and candidates of a cross-validation, on one worker
BODY_BYTES = 16 << 20  # of a request to the server
REPLY_NUMBERS = 6_000_000  # rows times (classes + 10), in one reply
SHEET_ROWS = 1_048_575  # below the header of a workbook that is written
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
BIGQUERY_QUERY_BYTES = 1_000_000  # the strictest reading of its "1 MB"
# The squares of training values, summed over any number of rows, must stay finite.
MAGNITUDE = 1e100
