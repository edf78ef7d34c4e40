"""Size and nesting limits of all clients and readers."""

MAX_PAGE_BYTES = 32 * 2**20
MAX_RECORD_BYTES = 64 * 2**20
MAX_FILE_BYTES = 200 * 2**20
MAX_HEADER_BYTES = 2**20
MAX_DEPTH = 200
