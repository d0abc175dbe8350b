"""Every stated limit. Each is above what people really bring; docs/configuration.md says what happens past it."""

AGENTS_PER_COMMENT = 10
COMMENT_CHARS = 40_000
HISTORY_CHARS = 60_000
HISTORY_COMMENTS = 200
CHANNEL_COMMENTS = 20
REQUEST_CHARS = 200_000
INSTRUCTION_CHARS = 50_000
ANSWER_CHARS = 200_000
OUTPUT_CHARS = 1_000_000  # all that a model writes in one run: words, reasoning and tool calls
TOOL_CALLS_PER_RUN = 100
TOOL_RESULT_CHARS = 50_000
TOOL_MESSAGE_BYTES = 16 * 2**20
FILES_PER_RUN = 10
FILE_BYTES = 20 * 2**20
HTTP_REQUEST_BYTES = 2**20
PEOPLE_LOOKED_UP = 20
